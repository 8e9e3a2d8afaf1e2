"""Finding the user's files, and opening them as text."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from panjen_engine.errors import DataError, InputError, suggestion

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def matching_files(folder: Path, pattern: str | Path) -> list[Path]:
    """The file itself if there is one of that name, else the pattern's matches in order."""
    pattern = Path(pattern).expanduser()
    path = folder / pattern
    if path.is_file():
        return [path]
    found = [
        folder / match for match in sorted(glob.glob(str(pattern), root_dir=folder, recursive=True))
    ]
    if files := [match for match in found if match.is_file() and not match.name.startswith("~$")]:
        return files
    if path.is_dir():
        raise DataError(
            f"{path} is a folder. Name a file, or a pattern such as {pattern / '*.csv'}."
        )
    beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    remedy = suggestion(path.name, beside) if beside else "Paths in a config start from its folder."
    raise DataError(f"There is no file {path}. {remedy}")


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name on what goes wrong in it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{Path(path).name}: {error}") from None


def decoded(content: bytes) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(
        content, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found)[:1000]:
        raise DataError("It is not text in a usual encoding. Save it as UTF-8.")
    return str(found)


def read_text(path: Path, encoding: str | None) -> str:
    """A file's text, decompressed if its name says so."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    with path.open("rb") as file:
        content = compr[infer_compression(path.name)](file, mode="r").read()
    return content.decode(encoding).removeprefix("\ufeff") if encoding else decoded(content)
