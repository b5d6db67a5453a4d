"""Writes plan.json."""

from collections.abc import Callable

from dokimi.planning.change import plan_change
from dokimi.planning.measure import plan_measure
from dokimi.planning.planner import Planner
from dokimi.records.output import CliOutput, NextOutput
from dokimi.records.plan import Plan
from dokimi.verbs.context import Context
from dokimi.verbs.outputs import run_output

PLANNERS: dict[str, Callable[[Planner], Plan]] = {"pr-check": plan_change, "measure": plan_measure}


def main(context: Context) -> CliOutput:
    out = context.out
    out.clear("plan")
    planner = Planner(context.survey)
    plan = PLANNERS[planner.flow](planner).hashed()
    out.write(plan)
    if context.speaks:
        from dokimi.reports import terminal
        from dokimi.reports.listing import plan_document

        terminal.print_document(plan_document(plan))
    output = run_output(out, plan)
    output["next"] = [NextOutput(argv=["dokimi", plan.flow, *plan.argv], why="Run the plan to its verdict.")]
    return output
