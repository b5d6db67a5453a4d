"""Has each judge of an experiment rule on its blinded pairs, in both orders."""

from dokimi.records.output import CliOutput
from dokimi.verbs import experiment
from dokimi.verbs.context import Context


def main(context: Context) -> CliOutput:
    return experiment.draw(context, "judge")
