"""Finding a table's header, and the config's columns in it."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from panjen_engine.errors import DataError, suggestion


@dataclass(frozen=True)
class Request:
    """The columns to read, under the names that the config gives them.

    Attributes
    ----------
    everything
        Read the other columns too.
    optional
        Columns to read if they are there.
    ids, times
        Ids stay as they were typed. Times must come out as numbers or dates.
    """

    columns: tuple[str, ...] = ()
    everything: bool = False
    optional: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    times: tuple[str, ...] = ()

    def locate(self, header: Sequence[str]) -> dict[int, str]:
        """Each wanted column's position and name. Letter case and stray spaces are forgiven."""
        names = [" ".join(name.split()) for name in header]
        found: dict[int, str] = {}
        for wanted in dict.fromkeys((*self.columns, *self.optional)):
            matches = [i for i, name in enumerate(header) if name.strip() == wanted.strip()]
            matches = matches or [
                i for i, name in enumerate(header) if folded(name) == folded(wanted)
            ]
            if len(matches) > 1:
                raise DataError(f"{len(matches)} columns are named {wanted!r}. Rename all but one.")
            if not matches and wanted in self.columns:
                raise DataError(
                    f"There is no column {wanted!r}. {suggestion(wanted, filter(None, names))}"
                )
            if matches and found.setdefault(matches[0], wanted) != wanted:
                raise DataError(
                    f"{found[matches[0]]!r} and {wanted!r} both mean the column "
                    f"{names[matches[0]]!r}. Spell it one way."
                )
        # A column with no name holds row numbers, which say nothing about the row.
        for position, name in enumerate(names if self.everything else []):
            if name and not name.startswith("__index_level_") and position not in found:
                found[position] = f"{name} ({position + 1})" if name in found.values() else name
        return dict(sorted(found.items()))


@dataclass(frozen=True)
class Table:
    """`data` is indexed by row number in the file. `labels` are a statistical package's."""

    data: pd.DataFrame
    labels: dict[str, str]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def header_row(rows: Sequence[Sequence[str]], wanted: Iterable[str]) -> int:
    """The first row with most of the wanted names, or else the first that is about full."""
    names = set(map(folded, wanted))
    matches = [len(names & set(map(folded, row))) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise DataError("It is empty. Give a table with a header and rows.")
    if max(matches) >= 2:
        return matches.index(max(matches))
    usual = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2]
    return next(
        i for i, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2), 0.6 * usual)
    )
