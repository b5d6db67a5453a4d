"""Draws the plan's cells, and writes result.json and traces.jsonl."""

from msgspec.structs import replace

from dokimi import places
from dokimi.errors import InputError
from dokimi.options import Options, flag, words
from dokimi.records.earlier import Run
from dokimi.records.output import ERROR_VERDICTS, CliOutput
from dokimi.records.plan import Plan
from dokimi.records.result import Result, empty_result
from dokimi.reports.text import count, log, usd
from dokimi.verbs import DESIGN
from dokimi.verbs.context import Context
from dokimi.verbs.outputs import run_output


def main(context: Context) -> CliOutput:
    out, options = context.out, context.options
    plan = out.read(Plan)
    _refuse_another_design(plan, options)
    out.clear("result")
    result = (
        _draw(context, plan)
        if plan.providers and options.mode != "check"
        else empty_result(plan, places.origin())
    )
    out.write(result)
    output = run_output(out, plan, result)
    if result.error:
        output["exit_code"], output["verdict"] = (
            result.error.exit_code,
            ERROR_VERDICTS[result.error.exit_code],
        )
        if context.speaks or options.json:
            log(f"dokimi: {result.error.code}: {result.error.message}")
    context.say(
        f"{count(len(result.cells), 'cell')} for {usd(result.spent.usd)}. `dokimi gate` gives the verdict."
    )
    return output


def _refuse_another_design(plan: Plan, options: Options) -> None:
    """Alone, `run` follows the plan that it finds, so a flag that the plan does not have would be ignored."""
    for name in () if options.flow else (*DESIGN, "head", "changed_from", "config"):
        if not set(words(name, getattr(options, name) or None)) <= set(plan.argv):
            message = (
                f"The plan was made with another {flag(name)}. Give that flag to `plan`, then run again."
            )
            raise InputError("stale_file", message, flag(name))


def _draw(context: Context, plan: Plan) -> Result:
    from dokimi.baselines.ledger import Ledger
    from dokimi.scheduler.run import run_plan

    options, settings = context.options, plan.settings
    cap = settings.max_usd if options.max_usd is None else min(settings.max_usd, options.max_usd)
    limited = replace(settings, max_usd=cap, concurrency=options.concurrency or settings.concurrency)
    models = ", ".join(model.id for model in settings.models)
    cells = count(plan.forecast.cells, "cell")
    log(f"Forecast: about {cells} on {models}, {usd(plan.forecast.usd)}. Cap: {usd(cap)}.")
    cache_dir = places.cache_dir(options)
    ledger = Ledger(cache_dir, context.git)
    result = run_plan(
        replace(plan, settings=limited), context.git, cache_dir, context.out / "traces", options.fresh
    )
    ledger.keep(Run(plan, result))
    return result
