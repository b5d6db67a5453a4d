"""Prints the tables of docs/speed.md. Needs Linux and bubblewrap."""

import argparse
import os
import sys

from benchmarks.speed.bench import bench
from benchmarks.speed.contenders import FLOOR, OURS, PEERS, Job, install, through_nox
from benchmarks.speed.own import CASES
from benchmarks.speed.peers import ROWS, Figure, Row

_COLUMNS = OURS | PEERS | FLOOR


def _line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def _shown(figure: Figure | None) -> str:
    if figure is None:
        return ""
    number = f"{figure.value:.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    if figure.remark == "stopped":
        return f"over {figure.value:.0f}"
    return f"{number} ({figure.remark})" if figure.remark else number


def _compare(row: Row, peers: bool) -> None:
    tools = ["dokimi", *(list(OURS | FLOOR)[1:] if row.doors else []), *(PEERS if peers else [])]
    figures = {name: row.measure(_COLUMNS[name]) for name in tools if _COLUMNS[name].path.exists()}
    best = min((each.value for name, each in figures.items() if each and name in PEERS), default=0)
    ours = figures["dokimi"]
    ratio = f"{best / ours.value:.1f}x" if best and ours and ours.value else ""
    _line(row.title, *(_shown(figures.get(name)) for name in _COLUMNS), ratio, row.target)


def _warm_sessions() -> None:
    with bench() as at:
        at.env = {**os.environ, **at.env}
        arguments = OURS["dokimi"].prepare(at.folder, Job(2, at.server.url))
        at.time([OURS["through nox"].path, *through_nox(arguments)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Any of {', '.join([*ROWS, *CASES])}. Default: all.")
    parser.add_argument("--no-peers", action="store_true", help="Measure dokimi and the bare SDK only.")
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.offline:
        install()
        _warm_sessions()
        # Only loopback from here on: promptfoo tries to reach its makers even with telemetry off.
        again = [sys.executable, "-m", "benchmarks.speed", "--offline", *sys.argv[1:]]
        os.execvp("bwrap", ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", *again])
    wanted = given.rows or [*ROWS, *CASES]
    if rows := [ROWS[name] for name in ROWS if name in wanted]:
        _line("", *_COLUMNS, "Best peer over dokimi", "Target")
        _line(*["---"] * (len(_COLUMNS) + 3))
        for row in rows:
            _compare(row, not given.no_peers)
    if cases := [CASES[name] for name in CASES if name in wanted]:
        print()
        _line("Seconds", *OURS)
        _line(*["---"] * (len(OURS) + 1))
        for case in cases:
            _line(case.title, *(f"{case.seconds(door):.2f}" for door in OURS))


main()
