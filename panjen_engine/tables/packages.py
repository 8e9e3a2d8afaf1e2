"""The files of Stata, SPSS, SAS and R, with their variable and value labels."""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from panjen_engine.errors import DataError
from panjen_engine.tables.delimited import one_of
from panjen_engine.tables.headers import Request, Table
from panjen_engine.tables.labels import label_of
from panjen_engine.tables.settings import Reading

READSTAT = {
    ".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por",
    ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport",
}  # fmt: skip


def read_statistical(path: Path, request: Request, settings: Reading) -> Table:
    """ReadStat turns each package's missing-value codes, the user's own included, into NaN."""
    import pyreadstat

    read = getattr(pyreadstat, READSTAT[path.suffix.lower()])
    options: dict[str, Any] = {"encoding": settings.encoding} if settings.encoding else {}
    catalogue = path.with_suffix(".sas7bcat")
    if path.suffix.lower() == ".sas7bdat" and catalogue.exists():
        options["catalog_file"] = str(catalogue)
    try:
        header = read(str(path), metadataonly=True)[1].column_names
        names = {header[position]: name for position, name in request.locate(header).items()}
        data, meta = read(str(path), usecols=list(names), dates_as_pandas_datetime=True, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(str(error)) from None
    return _labelled(data, names, meta.column_names_to_labels, meta.variable_value_labels, request)


def read_r(path: Path, request: Request, settings: Reading) -> Table:
    """The file is parsed as data. No R code in it runs."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # of classes, such as tibbles, that need no help
        parsed = rdata.parser.parse_file(path)
        contents = rdata.conversion.convert(parsed, default_encoding=settings.encoding or "utf-8")
        node = parsed.object
        if isinstance(contents, dict) and path.suffix.lower() != ".rds":
            frames = [
                str(key) for key, value in contents.items() if isinstance(value, pd.DataFrame)
            ]
            chosen = one_of(frames, settings.sheet)
            for _ in range(list(contents).index(chosen)):
                node = node.value[1]
            contents, node = contents[chosen], node.value[0]
        if not isinstance(contents, pd.DataFrame):
            raise DataError("It holds no data frame. Save one with saveRDS().")
        data = contents.rename(columns=str)
        attributes = {
            name: rdata.conversion.convert_attrs(part, rdata.conversion.convert)
            for name, part in zip(data.columns, node.value, strict=True)
        }
    names = {data.columns[i]: name for i, name in request.locate(list(data.columns)).items()}
    value_labels = {}
    for name in names:
        own = attributes[name]
        for kind, unit in (("Date", "D"), ("POSIXct", "s")):
            if kind in list(own.get("class", ())):
                data[name] = pd.to_datetime(data[name].astype(float), unit=unit)
        if "na_values" in own:
            data[name] = data[name].mask(data[name].isin(list(own["na_values"])))
        if hasattr(codes := own.get("labels"), "coords"):
            value_labels[name] = dict(
                zip(codes.values.tolist(), codes[codes.dims[0]].values.tolist(), strict=True)
            )
    labels = {name: str(own["label"][0]) for name, own in attributes.items() if "label" in own}
    return _labelled(data, names, labels, value_labels, request)


def _labelled(
    data: pd.DataFrame,
    names: Mapping[str, str],
    labels: Mapping[str, str | None],
    value_labels: Mapping[str, Mapping[Any, str]],
    request: Request,
) -> Table:
    columns = {
        name: (
            _as_factor(data[stored], value_labels[stored])
            if stored in value_labels and name not in (*request.ids, *request.times)
            else data[stored]
        )
        for stored, name in names.items()
    }
    table = pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(data) + 1))
    return Table(
        table, {name: label for stored, name in names.items() if (label := labels.get(stored))}
    )


def _as_factor(values: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A measurement with a few labelled values, such as a top code, stays a number.

    Codes that share a label stay apart, as they do in the package's own regressions.
    """
    codes = sorted(values.dropna().unique().tolist())
    if sum(code in labels for code in codes) <= len(codes) / 2:
        return values
    texts = [labels.get(code) or label_of(code) for code in codes]
    repeats = Counter(texts)
    levels = [
        f"{text} ({label_of(code)})" if repeats[text] > 1 else text
        for code, text in zip(codes, texts, strict=True)
    ]
    return pd.Series(pd.Categorical(values, codes).rename_categories(levels), values.index)
