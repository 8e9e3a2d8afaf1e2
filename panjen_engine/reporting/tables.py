"""The report's tables, as text. A template lays them out for its format."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from panjen_engine.reporting.report import Part, Report, Variable
from panjen_engine.reporting.sentences import CRITERIA, Facts
from panjen_engine.reporting.words import amount, fixed, interval, number, p_value, percent

MOST_FORMS = 14
MOST_ROWS = 80

Columns = Mapping[str, Callable[[Facts], Any]]


@dataclass(frozen=True)
class Table:
    """`numeric` says which columns align right; `tones` are "", "chosen" or "muted" by row."""

    header: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    tones: list[str]
    note: str = ""


def build(
    rows: Iterable[Facts],
    first: Columns,
    numbers: Columns,
    last: Columns | None = None,
    tone: Callable[[Facts], str] = lambda row: "",
    note: str = "",
) -> Table:
    """Columns of text, then of numbers, then of text again.

    A column with nothing in it is left out.
    """
    rows = list(rows)
    if len(rows) > MOST_ROWS:
        note += f" The first {MOST_ROWS} of {len(rows):,} rows; the results folder has them all."
        rows = rows[:MOST_ROWS]
    cells = {
        name: [str(cell(row)) for row in rows]
        for name, cell in {**first, **numbers, **(last or {})}.items()
    }
    cells = {name: column for name, column in cells.items() if any(column)}
    body = [list(row) for row in zip(*cells.values(), strict=True)]
    return Table(
        list(cells), [name in numbers for name in cells], body, list(map(tone, rows)), note
    )


def _text(key: str) -> Callable[[Facts], str]:
    return lambda row: row.get(key) or ""


def _number(key: str, digits: int = 3) -> Callable[[Facts], str]:
    return lambda row: number(row.get(key), digits)


def _fixed(key: str, decimals: int = 1) -> Callable[[Facts], str]:
    return lambda row: fixed(row.get(key), decimals)


def _estimate(key: str, low: str, high: str) -> Callable[[Facts], str]:
    def cell(row: Facts) -> str:
        bounds = interval(row.get(low), row.get(high))
        return number(row.get(key)) + (f" ({bounds})" if bounds else "")

    return cell


def ranking(variable: Variable, has_rivals: bool) -> Table:
    """The best forms. Those that are undefined for one reason share a line of the note."""
    rows, wins = variable.final["table"], variable.final["robustness"]["wins"]
    earlier = {row["form"]: row["delta"] for row in variable.first["table"]}
    scored = [row for row in rows if row["bic"] is not None]
    always = (variable.form, "base", "x", "smoothing", "constrained smooth")
    spare = MOST_FORMS - sum(row["form"] in always for row in scored)
    optional = [row["form"] for row in scored if row["form"] not in always][:spare]
    shown = [row for row in scored if row["form"] in (*always, *optional)]
    reasons: dict[str, list[str]] = {}
    for row in rows:
        if row["bic"] is None:
            reasons.setdefault(row["note"], []).append(row["form"])
    notes = [
        f"{', '.join(forms) if len(forms) < 7 else f'{len(forms)} forms'}: {reason}."
        for reason, forms in reasons.items()
    ]
    if len(shown) < len(scored):
        notes.append(f"{len(scored) - len(shown)} forms that did worse are in ranking.csv.")

    def gap(value: float | None) -> str:
        return number(value, 2) if variable.criterion == "cv" else fixed(value)

    name = "CV" if variable.criterion == "cv" else CRITERIA[variable.criterion]
    numbers: Columns = {
        "df": _fixed("df"),
        "AIC": _fixed("aic"),
        "BIC": _fixed("bic"),
        "CV (SE)": lambda row: (
            f"{number(row['cv'], 4)} ({number(row['cv_se'], 2)})" if row.get("cv") else ""
        ),
        f"Δ{name}": lambda row: gap(row["delta"]),
        "First Δ": lambda row: gap(earlier.get(row["form"])) if has_rivals else "",
        "Weight": lambda row: percent(row["weight"]),
        "Wins": lambda row: percent(wins.get(row["form"])),
    }

    def own_note(row: Facts) -> str:
        return "; ".join(note for note in row["note"].split("; ") if "in every model" not in note)

    notes += [
        f"{note[0].upper()}{note[1:]}."
        for row in rows
        for note in row["note"].split("; ")
        if "in every model" in note
    ]

    def tone(row: Facts) -> str:
        return "chosen" if row["form"] == variable.form else "" if row["allowed"] else "muted"

    return build(shown, {"Form": _text("form")}, numbers, {"Note": own_note}, tone, " ".join(notes))


def slopes(variable: Variable) -> Table:
    numbers = {
        "Slope (95% interval)": _estimate("slope", "slope_low", "slope_high"),
        "Elasticity (95% interval)": _estimate("elasticity", "elasticity_low", "elasticity_high"),
    }
    rows = variable.effect["slopes"] if variable.effect else []
    return build(
        rows,
        {"At quartile": lambda row: variable.labels.quantity(variable.name, row["x"])},
        numbers,
    )


def scores(prediction: Facts, family: str) -> Table:
    measures = {
        "gaussian": {"RMSE": _number("rmse", 4), "MAE": _number("mae"), "R²": _fixed("r2", 3)},
        "binomial": {
            "Log loss": _number("log_loss", 4),
            "Brier": _number("brier"),
            "AUC": _fixed("auc", 3),
        },
    }.get(
        family,
        {"Mean deviance": _number("loss", 4), "MAE": _number("mae"), "Explained": _fixed("r2", 3)},
    )
    level = prediction["scores"][0]["loss"]

    def share(value: float | None) -> str:
        return "" if value is None or not level else f"{fixed(100 * value / level)}%"

    numbers = {
        **measures,
        "Extra loss (95% interval)": lambda row: (
            f"{share(row['difference'])} ({share(row['low'])} to {share(row['high'])})"
            if share(row.get("low"))
            else ""
        ),
        "Detectable": lambda row: share(row.get("detectable")),
    }
    loss = "squared error" if family == "gaussian" else "deviance"
    note = (
        f"Extra loss is each model's mean {loss} beyond the chosen model's, as a share of it,"
        " paired by row. Detectable is the gap that this many rows would reveal four times in"
        " five."
    )
    first = {"Model": _text("model")}
    return build(
        prediction["scores"],
        first,
        numbers,
        {"Chosen is": _text("conclusion")},
        lambda row: "chosen" * (row["model"] == "chosen"),
        note,
    )


def by_group(prediction: Facts, name: str) -> Table:
    numbers = {
        "Rows": _fixed("n", 0),
        "Predicted": _number("predicted", 4),
        "Observed": _number("observed", 4),
        "95% interval": lambda row: interval(row["low"], row["high"], 4),
        "RMSE": _number("rmse"),
    }
    return build(prediction["by_group"], {f"{name} ": _text("group")}, numbers)


def coefficients(part: Part, brief: bool) -> Table:
    """Side by side. `brief` keeps to the candidates' terms."""
    by_sample = {
        s: {row["term"]: row for row in rows} for s, rows in part.validation["coefficients"].items()
    }
    own = [term for v in part.variables if v.effect for term in v.effect["terms"]]
    terms = (
        own
        if brief
        else [term for term in by_sample.get("all", by_sample["training"]) if term not in own]
    )
    fits = {row["sample"]: row for row in part.validation["goodness"]}
    r2 = "R²" if part.regression.family.name == "gaussian" else "Deviance explained"
    footers = {
        "r2": r2,
        "adjusted_r2": f"{r2}, adjusted",
        "within_r2": f"{r2}, within",
        "theta": "Theta",
        "singletons": "Singletons",
        "n": "Observations",
    }
    rows: list[Facts] = [{"term": term} for term in terms]
    rows += [
        {"term": title, "key": key}
        for key, title in footers.items()
        if key in fits["training"] and brief
    ]

    def column(sample: str) -> Callable[[Facts], str]:
        def cell(row: Facts) -> str:
            if "key" in row:
                return fixed(
                    fits[sample][row["key"]], 0 if row["key"] in ("n", "singletons") else 3
                )
            found = by_sample[sample].get(row["term"])
            if not found or found["note"] in ("aliased", "separation"):
                return found["note"] if found else "no rows"
            return f"{number(found['estimate'], 4)} ({number(found['se'], 2) or 'n/a'})"

        return cell

    held = by_sample.get("holdout", {})
    numbers = {"Holdout": column("holdout")} if held else {}
    numbers["95% interval"] = lambda row: (
        interval(held[row["term"]]["low"], held[row["term"]]["high"])
        if "key" not in row and row["term"] in held
        else ""
    )
    numbers |= {
        title: column(s)
        for s, title in (("training", "Training†"), ("all", "All rows†"))
        if s in by_sample
    }
    note = (
        f"Standard errors ({part.validation['errors']}) in brackets. † These follow the search, so"
        " their errors are too small."
    )
    if (
        any(row["se"] is None and row["note"].startswith("too few") for row in part.coefficients)
        and not brief
    ):
        note += " n/a: the estimate rests on a single row."
    return build(
        rows,
        {"Term": _text("term")},
        numbers,
        tone=lambda row: "muted" * ("key" in row),
        note=" ".join([note, *part.validation["notes"]]),
    )


def between(part: Part) -> Table:
    numbers = {
        "Estimate": _number("estimate", 4),
        "SE": _number("se", 2),
        "p": lambda row: p_value(row["p"]),
    }
    return build(part.validation["between"], {"Term": _text("term")}, numbers)


def tests(part: Part) -> Table:
    rows = [
        {**row, "hypothesis": f"No effect of {part.labels.name(row['variable'])}"}
        for row in part.validation["variable_tests"]
    ]
    name = "χ²" if all(row["dof"] is None for row in rows) else "F"
    numbers = {
        name: _fixed("statistic", 2),
        "df": _fixed("df", 0),
        "p": lambda row: p_value(row["p_value"]),
    }
    return build(
        [*part.validation["hypotheses"], *rows],
        {"Hypothesis": _text("hypothesis")},
        numbers,
        {"Note": _text("note")},
    )


def shapes(curves: Facts) -> Table:
    def answer(shape: str) -> Callable[[Facts], str]:
        return lambda row: "yes" if row[shape] else "no"

    columns = {
        shape.capitalize(): answer(shape)
        for shape in ("increasing", "decreasing", "concave", "convex")
    }
    return build(curves["shapes"], {"Curve": _text("level"), **columns}, {})


def term_search(part: Part) -> Table:
    numbers = {"df": _fixed("df"), "AIC": _fixed("aic"), "BIC": _fixed("bic")}
    return build(
        part.term_search["trace"] if part.term_search else [],
        {"Step": lambda row: row["step"], "Move": _text("move")},
        numbers,
        {"Wrong shape": _text("fault")},
        lambda row: "chosen" if row["chosen"] else "muted" * bool(row["fault"]),
    )


def rows_used(report: Report) -> Table:
    sample, split = report.sample, report.split
    rows = [
        ("Read", sample["read"], ""),
        *((f"Dropped: {reason}", count, "muted") for reason, count in sample["dropped"].items()),
        ("Used", sample["used"], "chosen"),
        ("For the search", split["train"], ""),
        ("Held out", split["holdout"], ""),
    ]
    notes = [
        f"The table of {name} has {found['rows']:,} rows, of which {found['unmatched']:,} match no"
        f" row of the data and {found['missing']:,} have a missing value."
        for name, found in sample["tables"].items()
    ]
    facts = [{"rows": what, "n": count, "tone": tone} for what, count, tone in rows]
    return build(
        facts,
        {"Rows": _text("rows")},
        {"Number": _fixed("n", 0)},
        tone=_text("tone"),
        note=" ".join(notes),
    )


def scales(report: Report) -> Table:
    used = report.scales["best" if report.config.model.scale == "auto" else "current"]
    numbers = {
        "df": _fixed("df"),
        "AIC": _fixed("aic"),
        "BIC": _fixed("bic"),
        "R's AIC": _fixed("aic_uncorrected"),
        "elpd (SE)": lambda row: (
            f"{fixed(row['elpd'], 0)} ({fixed(row['elpd_se'], 0)})" if row["elpd"] else ""
        ),
        "Gap (SE)": lambda row: (
            f"{fixed(row['elpd_diff'])} ({fixed(row['elpd_diff_se'])})" if row["elpd_diff"] else ""
        ),
    }
    notes: dict[str, list[str]] = {}
    for row in report.scales["table"]:
        if row["note"]:
            notes.setdefault(row["note"], []).append(row["scale"])
    note = (
        "R's AIC leaves out the Jacobian, so it cannot be compared between scales. elpd is the log"
        " predictive density of rows left out: one at a time for least squares, in ten folds for"
        " Gamma (up to 50,000 rows). "
        + " ".join(f"{', '.join(names)}: {text}." for text, names in notes.items())
    )
    rows = [row for row in report.scales["table"] if row["bic"] is not None]
    return build(
        rows,
        {"Scale": _text("scale")},
        numbers,
        tone=lambda row: "chosen" * (row["scale"] == used),
        note=note,
    )


def summary(part: Part) -> Table:
    titles = {
        "mean": "Mean",
        "sd": "SD",
        "min": "Min",
        "q1": "25%",
        "median": "Median",
        "q3": "75%",
        "max": "Max",
    }
    numbers = {title: lambda row, key=key: amount(row[key]) for key, title in titles.items()}
    return build(part.diagnostics["summary"], {"Variable": _text("variable")}, numbers)


def diagnostic_tests(part: Part) -> Table:
    null = part.diagnostics["permutations"]
    asks = {
        "Breusch-Pagan": "Is the variance as the model says?",
        "Shapiro-Wilk": "Are the residuals normal? (at most 5,000 rows)",
        "RESET": "Is there no curvature left?",
        "overdispersion": "Is Pearson's χ²/df no more than 1?",
        "Permuted linear R²": (
            f"Would a shuffled outcome fit as well? Its best R² in {len(null['null'])} tries, on"
            f" {null['n']:,} rows, is {fixed(max(null['null']), 3)}."
        ),
    }
    rows = [
        *part.diagnostics["tests"],
        {"test": "Permuted linear R²", "statistic": null["observed"], "p": null["p"]},
    ]
    numbers = {
        "Statistic": _number("statistic"),
        "df": _fixed("df", 0),
        "p": lambda row: p_value(row["p"]),
    }
    return build(
        rows, {"Test": _text("test")}, numbers, {"A small p says no": lambda row: asks[row["test"]]}
    )


def collinearity(part: Part) -> Table:
    numbers = {"df": _fixed("df", 0), "GVIF": _number("gvif"), "GVIF^(1/df)": _fixed("scaled", 2)}
    return build(part.diagnostics["collinearity"], {"Term": _text("term")}, numbers)


def influential(part: Part) -> Table:
    found = part.diagnostics
    titles = {
        "studentised": "Studentised",
        "leverage": "Leverage",
        "cooks_distance": "Cook's D",
        "dffits": "DFFITS",
        "covratio": "Cov. ratio",
        "dfbetas": "DFBETAS",
    }
    counts = "; ".join(f"{rule}: {count:,}" for rule, count in found["beyond"].items())
    note = (
        "DFBETAS is the largest in size, for the term shown. Rows beyond the usual marks:"
        f" {counts}."
    )
    if found["fitted_exactly"]:
        note += (
            " Rows with a coefficient to themselves, and so no measures:"
            f" {found['fitted_exactly']:,}."
        )
    numbers = {title: _number(key, 2) for key, title in titles.items()}
    return build(
        found["influential"], {"Row": _text("row")}, numbers, {"Term": _text("term")}, note=note
    )


def anatomy(part: Part) -> Table:
    links: dict[tuple[str, str, str], list[str]] = {}
    for row in part.diagnostics["anatomy"]:
        links.setdefault((row["variable"], row["term"], row["contrasts"]), []).append(
            row["coefficient"]
        )
    rows = [
        {"variable": v, "term": t, "contrasts": c, "count": len(names)}
        for (v, t, c), names in links.items()
    ]
    first = {"Variable": _text("variable"), "Contrasts": _text("contrasts")}
    return build(rows, first, {"Coefficients": _fixed("count", 0)}, {"Term": _text("term")})


def shifts(report: Report, part: Part) -> Table:
    def moved(key: str) -> Callable[[Facts], str]:
        return lambda row: f"{amount(row['before'][key])} → {amount(row['after'][key])}"

    numbers = {
        "Mean": moved("mean"),
        "SD": moved("sd"),
        "Median": moved("median"),
        "Shift in SDs": _fixed("shift", 2),
        "Curve moved": _number("curve", 2),
    }
    note = (
        "On the training rows. Where the scale is unchanged, a curve's move is the largest gap "
        "between the old and the new one, on the model's scale, between the quartiles."
    )
    return build(
        report.audit["changes"]["parts"][part.key]["shifts"],
        {"Variable": _text("variable")},
        numbers,
        note=note,
    )


def moved_coefficients(report: Report, part: Part) -> Table:
    numbers = {
        "Before": _number("before", 4),
        "Now": _number("after", 4),
        "Move in earlier SEs": _fixed("in_errors", 2),
    }
    return build(
        report.audit["changes"]["parts"][part.key]["coefficients"][:8],
        {"Term": _text("term")},
        numbers,
    )


def provenance(report: Report) -> Table:
    audit, inputs = report.audit, report.audit["inputs"]
    rows = [
        ("Fingerprint", audit["fingerprint"]),
        ("Run", audit["time"]),
        *((name, digest[:32]) for name, digest in inputs["data"].items()),
        ("Config", inputs["config"][:32]),
        ("Engine", inputs["engine"][:32]),
        ("Git commit", audit["git_commit"] or "none"),
        ("Software", ", ".join(f"{name} {version}" for name, version in audit["versions"].items())),
    ]
    note = (
        "Hashes are the first half of SHA-256. manifest.json has them whole, and panjen verify"
        " checks them."
    )
    return build(
        [{"item": a, "value": b} for a, b in rows],
        {"Item": _text("item"), "Value": _text("value")},
        {},
        note=note,
    )
