"""The rules that make the rows: prepare, split and aggregate."""

from dataclasses import replace
from typing import Any

import pandas as pd

from panjen_engine.errors import ConfigError
from panjen_engine.fitting.design import store_costly
from panjen_engine.fitting.terms import total_exposure
from panjen_engine.forms.pieces import pieces_of
from panjen_engine.pipeline import samples
from panjen_engine.pipeline.history import pinned_cutoff
from panjen_engine.pipeline.project import Project
from panjen_engine.pipeline.writing import read_json, write_json
from panjen_engine.selection.candidates import held_flexibly, learn_candidate
from panjen_engine.tables.arithmetic import Array
from panjen_engine.tables.frame import Frame
from panjen_engine.tables.labels import label_of
from panjen_engine.tables.split import check_sides, extremes, first_held_out, held_out_rows


def prepare(project: Project) -> None:
    prepared = samples.prepare_sample(project)
    samples.write_rows(project.layout.prepared, prepared.data)
    write_json(project.layout.sample, prepared.facts)


def sides(project: Project, data: pd.DataFrame) -> tuple[Array, dict[str, Any]]:
    """Which rows are held out, and what split.json says of it."""
    config, frame = project.config, Frame(data)
    rule, cutoff = config.split_rule, None
    settings = {**config.split.model_dump(), "id": list(rule.id)}
    if rule.time and rule.holdout:
        rule = replace(rule, cutoff=rule.cutoff or pinned_cutoff(project.layout, settings))
        cutoff = label_of(first_held_out(rule, frame))
    held_out = held_out_rows(rule, frame, data[samples.KEY].to_numpy())
    check_sides(rule, frame, held_out)
    if rule.group in config.model.regression.formula.control_variables and rule.holdout:
        raise ConfigError(
            f"The split holds out whole groups of {rule.group!r}, which is also a control, so no "
            "held-out row could be predicted. Move it from the formula to model.absorb."
        )
    counts = {"train": int((~held_out).sum()), "holdout": int(held_out.sum())}
    facts = {"settings": settings, "cutoff": cutoff, **counts}
    if rule.group:
        groups = frame.series(rule.group)
        facts["groups"] = {
            "train": groups[~held_out].nunique(),
            "holdout": groups[held_out].nunique(),
        }
    return held_out, facts


def split(project: Project) -> None:
    layout, data = project.layout, samples.read_rows(project.layout.prepared)
    held_out, facts = sides(project, data)
    samples.write_rows(layout.train, data[~held_out])
    holdout = data[held_out]
    samples.write_rows(layout.holdout, holdout)
    write_json(layout.split, facts)
    # All that the search may know of the held-out rows: where their covariates reach.
    names = [name for name in project.config.variables if name not in project.exposures]
    labels = read_json(layout.sample)["labels"]
    write_json(
        layout.covariates, {"held_out_extremes": extremes(Frame(holdout), names), "labels": labels}
    )


def aggregate(project: Project, folder: str) -> None:
    """Every form of one exposure, in one pass over its table once the knots are known."""
    config, name = project.config, project.variable_in(folder)
    frame = Frame(samples.read_rows(project.layout.train), samples.exposures(project))
    problem = next(iter(samples.training_problems(project, frame, rescaled=False).values()))
    candidate = learn_candidate(problem, name, config.variables[name], config.selection)
    terms = [*candidate.terms, *held_flexibly(problem, name, len(config.variables))]
    store_costly(frame, pieces_of([*terms, total_exposure(name)]))
    samples.store_exposure(frame, name, project.layout.exposure(folder))
