"""Reading a table, whatever its format. Every table that the product reads comes through here."""

import csv
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from panjen_engine.errors import DataError, InputError, shortened
from panjen_engine.tables.cells import Conventions, typed, without_blanks
from panjen_engine.tables.delimited import read_delimited, read_spreadsheet
from panjen_engine.tables.files import matching_files, naming
from panjen_engine.tables.headers import Request, Table
from panjen_engine.tables.labels import label_of
from panjen_engine.tables.packages import READSTAT, read_r, read_statistical
from panjen_engine.tables.settings import Reading

PARQUET = (".parquet", ".pq")
UNREADABLE = (
    OSError,
    ValueError,
    LookupError,
    EOFError,
    NotImplementedError,
    csv.Error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_parquet(path: Path, request: Request, settings: Reading) -> Table:
    with pq.ParquetFile(path) as file:
        names = _parquet_names(file, request)
        # A column at a time, so that Arrow's copy of the whole table is never held beside pandas's.
        columns = {name: _to_pandas(file.read([stored]))[stored] for stored, name in names.items()}
    data = pd.DataFrame(columns, copy=False)
    data.index += 1
    return Table(data, {})


def _parquet_names(file: pq.ParquetFile, request: Request) -> dict[str, str]:
    schema = file.schema_arrow
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    return {flat[position]: name for position, name in request.locate(flat).items()}


def _to_pandas(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    fields = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in table.schema]
    return table.cast(pa.schema(fields)).to_pandas(
        date_as_object=False, ignore_metadata=True, split_blocks=True
    )


TYPED_READERS: dict[str, Callable[[Path, Request, Reading], Table]] = {
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys(READSTAT, read_statistical),
    **dict.fromkeys((".rds", ".rda", ".rdata"), read_r),
}
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def has_sheets(path: Path) -> bool:
    return path.suffix.lower() in (*SPREADSHEETS, ".rda", ".rdata")


def read_table(
    pattern: str | Path, request: Request, settings: Reading, folder: Path = Path()
) -> Table:
    """One file, or all that match a pattern, one below another."""
    paths = matching_files(folder, pattern)
    tables = [_read_file(path, request, settings) for path in paths]
    if len(tables) == 1:
        return tables[0]
    parts = [
        table.data.set_axis(table.data.index.astype("str") + f" of {path.name}")
        for path, table in zip(paths, tables, strict=True)
    ]
    data = pd.concat(parts)
    for name in data.columns[data.dtypes == "object"]:  # numbers in one file and text in another
        data[name] = data[name].map(label_of, na_action="ignore").astype("str")
    return Table(data, {name: label for table in tables for name, label in table.labels.items()})


def _read_file(path: Path, request: Request, settings: Reading) -> Table:
    suffix = path.suffix.lower()
    reader = TYPED_READERS.get(
        suffix, read_spreadsheet if suffix in SPREADSHEETS else read_delimited
    )
    with naming(path), _unreadable(path):
        if settings.sheet is not None and not has_sheets(path):
            raise DataError("This kind of file has no sheets. Remove sheet.")
        table = reader(path, request, settings)
        if not len(table.data):
            raise DataError("It has a header but no rows. Check that it was saved whole.")
        _tidy(table.data, request, settings, has_types=suffix in TYPED_READERS)
    return table


@contextmanager
def _unreadable(path: Path) -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except InputError:
        raise
    except (*UNREADABLE, CalamineError) as error:
        reason = shortened(
            str(error).strip().splitlines()[0] if str(error).strip() else "it is cut short", 120
        )
        raise DataError(
            f"It cannot be read as a {path.suffix or 'text'} file ({reason}). "
            "Check that it is whole, and that its name ends as its format does."
        ) from None


def _tidy(data: pd.DataFrame, request: Request, settings: Reading, has_types: bool) -> None:
    """Apply the user's missing values, and give typed files' text the care that typed text gets."""
    numbers = pd.to_numeric(pd.Series(settings.missing, dtype="str"), errors="coerce").dropna()
    for name, values in list(data.items()):
        if isinstance(values.dtype, pd.CategoricalDtype):
            data[name] = values.mask(values.isin(settings.missing))
        elif values.dtype.kind in "iuf" and len(numbers):
            data[name] = values.mask(values.isin(numbers))
        elif has_types and pd.api.types.infer_dtype(values) == "string":
            text = without_blanks(values.astype("str"), settings)
            is_time = name in request.times
            data[name] = (
                typed(str(name), text, Conventions.of(settings, []), "time") if is_time else text
            )


def read_batches(
    source: Path | pd.DataFrame, request: Request, settings: Reading, rows: int
) -> tuple[int, Iterator[pd.DataFrame]]:
    """The number of rows, and the table in parts. Parquet is never held whole."""
    if isinstance(source, Path):
        paths = matching_files(Path(), source)
        if all(path.suffix.lower() in PARQUET for path in paths):
            with naming(source), _unreadable(source):
                total = sum(pq.read_metadata(path).num_rows for path in paths)
            return total, (
                part for path in paths for part in _parquet_parts(path, request, settings, rows)
            )
        source = read_table(source, request, settings).data
    whole = source
    return len(whole), (whole.iloc[start : start + rows] for start in range(0, len(whole), rows))


def _parquet_parts(
    path: Path, request: Request, settings: Reading, rows: int
) -> Iterator[pd.DataFrame]:
    with (
        naming(path),
        _unreadable(path),
        pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file,
    ):
        names = _parquet_names(file, request)
        for batch in file.iter_batches(rows, columns=list(names)):
            part = _to_pandas(batch).rename(columns=names)
            _tidy(part, request, settings, has_types=True)
            yield part
