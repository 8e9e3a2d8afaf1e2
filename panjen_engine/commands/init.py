"""panjen init: a config for a data file.

Each column is judged on its own. How the outcome relates to any of them is never looked at, since
that would be a search on the rows that are about to be held out.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from panjen_engine.commands.terminal import say
from panjen_engine.errors import ConfigError, DataError, listing, shortened
from panjen_engine.forms.distribution import Distribution
from panjen_engine.forms.spike import has_spike
from panjen_engine.pipeline.writing import write_text
from panjen_engine.schema import validated
from panjen_engine.tables.files import naming
from panjen_engine.tables.frame import Frame
from panjen_engine.tables.headers import Request
from panjen_engine.tables.reading import read_table
from panjen_engine.tables.settings import Reading
from panjen_engine.tables.syntax import column

FEWEST_CONTINUOUS = 10  # distinct values
MOST_CANDIDATES = 12
MOST_LEVELS = 50
MOST_MISSING = 0.1
ROWS_PER_COEFFICIENT = 10
FEWEST_UNITS = 15
PERIOD_WORD = re.compile(r"(?i)^(?:year|yr|wave|period|time|date|month|quarter)$")
ID_WORD = re.compile(
    r"(?i:(?:^|[\W_])(?:p?id|key|code|no|nr|number|index|row\w*|parcel|fips|zip\w*|obs\w*))$|[a-z](?:Id|ID)$"
)


@dataclass(frozen=True)
class Guess:
    """`role` is id, candidate, control, unused, unit or period.

    A control costs `width` coefficients.
    """

    name: str
    role: str
    reason: str
    width: int = 1
    spike: bool = False


def write_config(
    data: str, outcome: str, output: Path, reading: dict[str, Any], force: bool
) -> None:
    if output.exists() and not force:
        raise ConfigError(
            f"{output} exists. Name another with --output, or replace it with --force."
        )
    settings = validated(Reading, reading)
    frame = Frame(read_table(data, Request((outcome,), everything=True), settings).data)
    with naming(data):
        model = _model_for(frame, outcome)
        guesses = _within_budget(_as_panel(frame, _guesses(frame, outcome)), len(frame))
        if not any(guess.role == "candidate" for guess in guesses):
            reasons = listing(f"{guess.name} ({guess.reason})" for guess in guesses)
            raise DataError(f"No column is continuous, so there is no form to choose: {reasons}.")
    path = data if os.path.isabs(data) else Path(os.path.relpath(data, output.parent)).as_posix()
    source = {"path": path, **{key: value for key, value in reading.items() if value}}
    write_text(output, _config_text(source, outcome, model, guesses))
    for role in ("candidate", "control", "unused"):
        if names := [guess.name for guess in guesses if guess.role == role]:
            say(
                listing(names, 12),
                indent=f"{role.capitalize() + 's' * (role != 'unused')}: ".ljust(12),
            )
    say(
        f"\nWrote {output}. Read its comments, then run: panjen"
        f" run{'' if str(output) == 'config.yaml' else f' {output}'}"
    )


def _model_for(frame: Frame, outcome: str) -> dict[str, tuple[str, str]]:
    """Settings with their reasons, from the outcome's own values."""
    distinct = frame.series(outcome).nunique()
    if distinct < 2:
        raise DataError(f"The outcome {outcome!r} does not vary. Choose another column.")
    if distinct == 2:
        labels = frame.levels(column(outcome)).labels
        event = (
            {}
            if labels == ("0", "1")
            else {"event": (_quoted(labels[1]), f"the other value is {labels[0]}")}
        )
        return {"family": ("binomial", "the outcome has two values"), **event}
    y = frame.values(column(outcome))
    y = y[np.isfinite(y)]
    if (
        y.min() >= 0
        and (y % 1 == 0).all()
        and y.min() <= 1
        and np.median(y) <= 20
        and y.max() <= 500
    ):
        if y.var() > 1.5 * y.mean():
            return {
                "family": (
                    "negative_binomial",
                    "the outcome looks like a count, with a variance well above its mean",
                )
            }
        return {"family": ("poisson", "the outcome looks like a count")}
    if y.min() == 0 and (y == 0).mean() > 0.05:
        return {
            "two_part": (
                "true",
                (
                    f"{(y == 0).mean():.0%} of the outcomes are zero: model any or none, then the"
                    " log of the amount"
                ),
            )
        }
    if y.min() > 0:
        return {
            "scale": (
                "auto",
                "the outcome is positive: choose among y, log(y) and others on the training rows",
            )
        }
    return {"family": ("gaussian", "the outcome is a measurement that is not always positive")}


def _guesses(frame: Frame, outcome: str) -> list[Guess]:
    guesses: list[Guess] = []
    seen: dict[bytes, str] = {}
    for name in frame.data.columns.drop(outcome):
        guess = _guess(frame, name, any(guess.role == "id" for guess in guesses))
        if guess.role in ("candidate", "control") and frame.is_numeric(name):
            ranks = frame.series(name).rank().to_numpy(float, na_value=0)
            if (twin := seen.setdefault(hashlib.sha256(ranks.tobytes()).digest(), name)) != name:
                guess = Guess(name, "unused", f"it orders the rows exactly as {twin} does")
        guesses.append(guess)
    return guesses


def _guess(frame: Frame, name: str, has_id: bool) -> Guess:
    values = frame.series(name)
    distinct, missing = values.nunique(), values.isna().mean()
    is_number = frame.is_numeric(name) and values.dtype.kind != "b"
    numbers = frame.values(column(name)) if is_number else np.zeros(1)
    numbers = numbers[np.isfinite(numbers)]
    is_whole = bool((numbers % 1 == 0).all())
    if distinct < 2:
        return Guess(name, "unused", "it does not vary")
    if missing > MOST_MISSING:
        return Guess(
            name, "unused", f"it is missing in {missing:.0%} of rows, which would all be dropped"
        )
    if (
        not is_number
        and 0.5
        < (parsed := pd.to_numeric(values.astype("str"), errors="coerce")).count() / values.count()
        < 1
    ):
        stray = values[parsed.isna() & values.notna()]
        return Guess(
            name,
            "unused",
            f"it is numbers but for {stray.iloc[0]!r} in row {stray.index[0]}: correct that, or"
            " list it under data.missing",
        )
    is_code = is_whole and bool(ID_WORD.search(name))
    is_serial = is_number and is_whole and np.ptp(numbers) == len(frame) - 1
    if (
        distinct == len(frame)
        and values.dtype.kind != "M"
        and (is_code or is_serial or not is_number)
    ):
        return Guess(name, "unused" if has_id else "id", "it is different in every row")
    if is_number and is_code and distinct >= FEWEST_CONTINUOUS:
        return Guess(
            name,
            "unused",
            f"it looks like a code for {distinct:,} groups: consider model.absorb or split.group",
        )
    if is_number and distinct >= FEWEST_CONTINUOUS:
        seen = Distribution.of(numbers)
        zeros = f", {seen.share_at_zero():.0%} of them zero" if has_spike(seen) else ""
        return Guess(
            name,
            "candidate",
            f"{distinct:,} values from {seen.low:g} to {seen.high:g}{zeros}",
            4,
            bool(zeros),
        )
    if is_number:
        return Guess(name, "control", f"only {distinct} values, taken as a number")
    if values.dtype.kind == "M":
        return Guess(name, "unused", "it holds dates: consider split.time")
    if distinct > MOST_LEVELS:
        return Guess(
            name, "unused", f"it has {distinct:,} levels: consider model.absorb or split.group"
        )
    return Guess(name, "control", f"a factor with {distinct} levels", distinct - 1)


def _as_panel(frame: Frame, guesses: list[Guess]) -> list[Guess]:
    """The rows are a panel's if a column of names or codes and one of periods identify them."""
    names = [guess.name for guess in guesses if not frame.series(guess.name).hasnans]
    units = [name for name in names if not frame.is_numeric(name) or ID_WORD.search(name)]
    for unit, period in product(units, filter(PERIOD_WORD.search, names)):
        repeats = FEWEST_UNITS <= frame.series(unit).nunique() <= len(frame) / 3
        if repeats and not frame.data.duplicated([unit, period]).any():
            roles = {unit: "unit", period: "period"}
            return [Guess(g.name, roles[g.name], "") if g.name in roles else g for g in guesses]
    return guesses


def _within_budget(guesses: list[Guess], rows: int) -> list[Guess]:
    """Keep the model small enough for the held-out rows to estimate. Candidates come first."""
    room, candidates, verdicts = rows / ROWS_PER_COEFFICIENT, 0, {}
    for guess in sorted(guesses, key=lambda guess: (guess.role != "candidate", guess.width)):
        if guess.role not in ("candidate", "control"):
            continue
        candidates += guess.role == "candidate"
        if guess.role == "candidate" and candidates > MOST_CANDIDATES:
            verdicts[guess.name] = f"a possible candidate, beyond the first {MOST_CANDIDATES}"
        elif guess.width > room and not (guess.role == "candidate" and candidates <= 2):
            verdicts[guess.name] = (
                f"a possible {guess.role}, but the rows are too few for more terms"
            )
        else:
            room -= guess.width
    return [Guess(g.name, "unused", verdicts[g.name]) if g.name in verdicts else g for g in guesses]


def _quoted(text: str) -> str:
    """Plain where every YAML reader would take it as this text."""
    is_plain = re.fullmatch(r"[A-Za-z][\w ./()~+-]*(?<! )", text) and not re.fullmatch(
        r"(?i)y|n|yes|no|on|off|true|false|null", text
    )
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _remark(text: str) -> str:
    return "# " + shortened("".join(c if c.isprintable() else " " for c in text), 200)


def _config_text(
    source: dict[str, str], outcome: str, model: dict[str, tuple[str, str]], guesses: list[Guess]
) -> str:
    by_role = {
        role: [g for g in guesses if g.role == role]
        for role in ("id", "candidate", "control", "unused")
    }

    def term(guess: Guess) -> str:
        text = column(guess.name).text
        return f"factor({text})" if guess.width > 1 else text

    formula = f"{column(outcome).text} ~ {' + '.join(map(term, by_role['control'])) or '1'}"
    identity = [f"  id: {_quoted(g.name)}  {_remark(g.reason)}" for g in by_role["id"]]
    panel = [_quoted(g.name) for role in ("unit", "period") for g in guesses if g.role == role]
    split = "split: {holdout: 0.3, seed: 1}  # add group: COLUMN for whole groups, or time: COLUMN"
    if panel:
        both = f"[{', '.join(panel)}]"
        identity = identity or [f"  id: {both}  # together they identify a row"]
        model = {**model, "absorb": (both, "a panel: compare within each unit and period")}
        split = f"split: {{holdout: 0.3, seed: 1, group: {panel[0]}}}  # it also clusters errors"
    lines = [
        (
            "# These guesses come from each column alone. How the outcome relates to them was not"
            " looked at."
        ),
        (
            "# Settle them before the first run: the report counts each specification tried on the"
            " holdout."
        ),
        f"title: {_quoted(f'Functional forms for {outcome}')}",
        "",
        "data:",
        *(f"  {key}: {_quoted(value)}" for key, value in source.items()),
        *(
            identity
            or ["  # id: no column identifies a row, so the split goes by each row's values"]
        ),
        "",
        "model:",
        "  # The outcome, and the controls that stay in every model.",
        *(f"  {_remark(f'  {g.name}: {g.reason}')}" for g in by_role["control"]),
        f"  formula: {_quoted(formula)}",
        *(f"  {key}: {value}  {_remark(reason)}" for key, (value, reason) in model.items()),
        "",
        (
            "# The continuous columns, whose forms are ranked. Remove any that follow from the"
            " outcome."
        ),
        "# Each can take settings, such as {expect: increasing, label: living area, unit: sq ft}.",
        "variables:",
        *(
            f"  {_quoted(g.name)}: {{{'spike: true' * g.spike}}}  {_remark(g.reason)}"
            for g in by_role["candidate"]
        ),
        *(["", "# Not used:"] if by_role["unused"] else []),
        *(_remark(f"  {g.name}: {g.reason}") for g in by_role["unused"]),
        "",
        "selection: {criterion: bic}  # or aic, or cv",
        split,
        "report: {formats: [html, pdf]}",
        "output: results",
    ]
    return "\n".join(lines) + "\n"
