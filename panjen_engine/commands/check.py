"""panjen check."""

from panjen_engine.commands.terminal import say, say_columns
from panjen_engine.errors import counted
from panjen_engine.fitting.cores import using_cores
from panjen_engine.pipeline.project import Project
from panjen_engine.pipeline.samples import exposures, prepare_sample
from panjen_engine.pipeline.steps.rows import sides
from panjen_engine.reporting.quarto import find_quarto
from panjen_engine.reporting.words import amount, joined
from panjen_engine.selection.candidates import learn_candidate
from panjen_engine.selection.two_part import pose_parts
from panjen_engine.tables.frame import Frame
from panjen_engine.tables.sample import Sample
from panjen_engine.tables.split import extremes


@using_cores()
def check_project(project: Project) -> None:
    """Everything short of fitting. It writes nothing."""
    config = project.config
    prepared = prepare_sample(project)
    held_out, split = sides(project, prepared.data)
    facts = prepared.facts
    say("Rows", bold=True)
    rows = [
        (facts["read"], "read"),
        *((count, f"dropped: {reason}") for reason, count in facts["dropped"].items()),
    ]
    rows += [
        (split["train"], "for the search"),
        (
            split["holdout"],
            "held out" + (f", from {split['cutoff']} on" if split["cutoff"] else ""),
        ),
    ]
    say_columns([[f"{count:,}".rjust(len(f"{facts['read']:,}")), what] for count, what in rows])
    plain = [name for name in config.variables if name not in project.exposures]
    train = Sample(Frame(prepared.data[~held_out], exposures(project)), {})
    elsewhere = extremes(Frame(prepared.data.loc[held_out, plain]), plain)
    for problem in pose_parts(config.model.parts, train, config.variables, elsewhere).values():
        regression = problem.regression
        say(
            f"\n{regression.formula.text}  ({regression.family.title}, {regression.link.name}"
            " link)",
            bold=True,
        )
        lines = []
        for name, settings in config.variables.items():
            candidate = learn_candidate(problem, name, settings, config.selection)
            undefined = [learned.form.name for learned in candidate.forms if learned.reason]
            span = f"{amount(candidate.seen.low)} to {amount(candidate.seen.high)}"
            usable = counted(len(candidate.forms) - len(undefined), "form")
            lines.append(
                [name, span, usable, f"undefined: {joined(undefined)}" if undefined else ""]
            )
        say_columns(lines)
    project.inputs  # noqa: B018  every other file that the config names must be there
    if project.formats:
        find_quarto()
    say("\nReady to run.", colour="green")
