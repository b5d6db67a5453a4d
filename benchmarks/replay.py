"""Times each verb of `replay` on 10,000 cells, against a scripted server: `python -m benchmarks.replay`."""

import argparse
import json
import sys

import yaml

from benchmarks.speed.bench import ANSWER, bench
from benchmarks.speed.timing import Timing
from dokimi.cli.flows import FLOWS
from dokimi.experiments.judging import SYSTEM
from tests.support.cli import config
from tests.support.model_server import Answer, Call
from tests.support.repo import Repo

_TARGETED = ("plan", "matrix", "reduce")
_SECONDS, _MIB = 15, 200
_CELLS_A_TASK = 20
"""Five repetitions of two variants, and of one judge in both orders."""


def _answer(call: Call) -> Answer:
    judging = SYSTEM.splitlines()[0] in call.system
    return Answer(json.dumps({"reason": "They say the same.", "winner": "tie"}) if judging else ANSWER)


def _files(cells: int) -> dict[str, str]:
    tasks = [
        {"id": f"task-{n}", "prompt": f"Name server {n}.", "assert": [{"type": "contains", "value": "Heron"}]}
        for n in range(cells // _CELLS_A_TASK)
    ]
    experiment = {
        "id": "large",
        "question": "Does the guidance help?",
        "matrix": {"guidance": {"none": None, "facts": "facts.md"}, "repetitions": 5},
        "tasks": tasks,
        "judges": [{"id": "short", "model": "gateway/test", "rubric": "The shorter answer is better."}],
    }
    own = {"experiment.yaml": yaml.safe_dump(experiment), "facts.md": "Each server is called Heron."}
    return {**own, **config(budget={"pr_max_usd": 200})}


def _row(name: str, timing: Timing) -> None:
    print(f"{name:<22}{timing.seconds:8.1f}{timing.cpu:8.1f}{timing.mib:8.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10_000)
    cells, timings = parser.parse_args().cells, {}
    with bench(_answer) as place:
        Repo(place.folder).commit(_files(cells))
        print(f"{'':<22}{'wall s':>8}{'CPU s':>8}{'MiB':>8}")
        for verb in FLOWS["replay"].verbs:
            named = ["experiment.yaml"] * (verb in ("validate", "plan"))
            timings[verb] = place.time([sys.executable, "-m", "dokimi", verb, *named], limit=3600)
            if timings[verb].code != 0:
                sys.exit(f"{verb} failed:\n{place.log}")
            _row(verb, timings[verb])
        out = place.folder / ".dokimi/out"
        counted = json.loads((out / "report/report.json").read_bytes())["counted"]
        jobs = json.loads((out / "matrix.json").read_bytes())
    own = [timings[verb] for verb in _TARGETED]
    seconds, mib = sum(each.seconds for each in own), max(each.mib for each in own)
    _row(", ".join(_TARGETED), Timing(seconds, 0, sum(each.cpu for each in own), mib))
    print(f"{counted:,} cells counted, from {len(jobs['run'])} and {len(jobs['judge'])} shards.")
    print(f"The target for those three is {_SECONDS} s and {_MIB} MiB.")
    return int(seconds >= _SECONDS or mib >= _MIB)


if __name__ == "__main__":
    sys.exit(main())
