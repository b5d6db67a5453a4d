"""The fault campaign: `python -m benchmarks.faults N` plays N seeds against the real command."""

import argparse
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.campaign import Trial, case_of


def play(seed: int) -> Counter[str]:
    """The folder of a seed that breaks a promise is kept."""
    folder, case = Path(tempfile.mkdtemp(prefix=f"dokimi-faults-{seed}-")), case_of(seed)
    trial = Trial(case, folder)
    try:
        trial.play()
    except AssertionError as broken:
        print(f"Seed {seed}, in {folder}: {broken}\n{case}\n", flush=True)
        return Counter({"seeds": 1, "seeds that broke a promise": 1})
    shutil.rmtree(folder)
    return Counter(seeds=1, **trial.tally)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, help="how many seeds to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=4, help="seeds at once")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        tallies = pool.map(play, range(arguments.first, arguments.first + arguments.seeds))
        tally = sum(tallies, Counter[str]())
    broken = tally.pop("seeds that broke a promise", 0)
    for name, number in sorted(tally.items()):
        print(f"{number:8,}  {name}")
    print(f"{broken:8,}  seeds that broke a promise")
    return int(broken > 0)


if __name__ == "__main__":
    raise SystemExit(main())
