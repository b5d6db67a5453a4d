"""The floor: a bare SDK script that makes the same calls, checks the answers and keeps nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openai import OpenAI


def main(cells: int) -> None:
    client, skill = OpenAI(), Path("SKILL.md").read_text()

    def cell(number: int) -> bool:
        reply = client.chat.completions.create(
            model="gpt-4o-mini",
            messages=[
                {"role": "system", "content": skill},
                {"role": "user", "content": f"Question {number}"},
            ],
        )
        return "Heron" in (reply.choices[0].message.content or "")

    with ThreadPoolExecutor(32) as pool:
        print(sum(pool.map(cell, range(cells))))


if __name__ == "__main__":
    main(int(sys.argv[1]))
