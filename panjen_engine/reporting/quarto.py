"""Finding Quarto, and running it on a document."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from panjen_engine.errors import RunError

CONDA_TOOLS = {
    "QUARTO_DENO": "bin/deno",
    "QUARTO_DENO_DOM": "lib/deno_dom.so",
    "QUARTO_PANDOC": "bin/pandoc",
    "QUARTO_ESBUILD": "bin/esbuild",
    "QUARTO_TYPST": "bin/typst",
    "QUARTO_DART_SASS": "bin/sass",
    "QUARTO_SHARE_PATH": "share/quarto",
}


def find_quarto() -> Path:
    """That of QUARTO_PATH if it is set, else the one beside this Python, else the one on PATH."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    found = shutil.which(os.environ.get("QUARTO_PATH") or "quarto", path=search)
    if found is None:
        raise RunError(
            "The report needs Quarto, which is not installed. Get it in one of these ways:\n"
            "  conda install -c conda-forge quarto\n"
            "  pip install quarto-cli\n"
            "  from https://quarto.org/docs/get-started/\n"
            "Or put  report: {formats: []}  in the config, for the results without the report."
        )
    return Path(found).resolve()


def quarto_environment(quarto: Path) -> dict[str, str]:
    """conda's Quarto finds its tools only through variables that activation would have set."""
    environment, prefix = dict(os.environ), quarto.parent.parent
    if (prefix / "conda-meta").is_dir() and (prefix / CONDA_TOOLS["QUARTO_DENO"]).exists():
        environment |= {name: str(prefix / path) for name, path in CONDA_TOOLS.items()}
        environment["QUARTO_DENO_DOM"] = str(next(prefix.glob("lib/*deno_dom.*"), ""))
    if matplotlib := find_spec("matplotlib"):  # for the font that the figures were laid out in
        environment["TYPST_FONT_PATHS"] = str(
            Path(str(matplotlib.origin)).parent / "mpl-data/fonts/ttf"
        )
    return environment


def _run(arguments: list[str], folder: str | None = None, **variables: str) -> str:
    quarto = find_quarto()
    done = subprocess.run(
        [quarto, *arguments],
        cwd=folder,
        env=quarto_environment(quarto) | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = [
            line
            for line in done.stderr.splitlines()
            if line.strip() and not line.lstrip().startswith("at ")
        ]
        raise RunError("Quarto failed:\n" + "\n".join(lines[-12:]))
    return done.stdout


def quarto_version() -> str:
    return _run(["--version"]).strip()


def run_quarto(
    text: str, files: Mapping[str, bytes], format: str, time: str, destination: Path
) -> None:
    """In a scratch folder, where no other Quarto project's settings apply. `time` dates the PDF."""
    with tempfile.TemporaryDirectory(prefix="panjen-report-") as folder:
        for name, content in {"report.qmd": text.encode(), **files}.items():
            Path(folder, name).write_bytes(content)
        epoch = str(int(datetime.fromisoformat(time).timestamp()))
        _run(
            ["render", "report.qmd", "--no-execute"], folder, NO_COLOR="1", SOURCE_DATE_EPOCH=epoch
        )
        shutil.copyfile(Path(folder, f"report.{format}"), destination)
