"""results/history: one JSON file for each run that computed something.

Files are only ever added.
"""

import os
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from panjen_engine.pipeline.layout import Layout
from panjen_engine.pipeline.writing import read_versioned, write_json

KIND, VERSION = "history", 1

Run = dict[str, Any]


def now() -> str:
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")
    moment = datetime.fromtimestamp(int(fixed), UTC) if fixed.isdecimal() else datetime.now(UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def history_files(layout: Layout) -> list[Path]:
    return sorted(layout.history.glob("[0-9]*-*.json"), key=_number)


def _number(path: Path) -> int:
    digits = path.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


def read_history(layout: Layout) -> list[Run]:
    """Oldest first."""
    return [read_versioned(path, KIND, VERSION) for path in history_files(layout)]


def append_run(layout: Layout, run: Run) -> None:
    number = max(map(_number, history_files(layout)), default=0) + 1
    path = layout.history / f"{number:04}-{run['fingerprint']}.json"
    write_json(path, {"kind": KIND, "format_version": VERSION, "number": number, **run})


def pinned_cutoff(layout: Layout, split: dict[str, Any]) -> str | None:
    """The cutoff that an earlier run with these settings chose, so that no row changes side."""
    earlier = (run["split"] for run in read_history(layout))
    return next((own["cutoff"] for own in earlier if own["settings"] == split), None)


def ledger(earlier: list[Run], run: Run) -> dict[str, Any]:
    """How often these held-out rows have been looked at, this run included.

    Under one split a row keeps its side, so all runs with that split share held-out rows.
    """
    scored = [past for past in (*earlier, run) if past["split"]["holdout"]]
    settings = run["split"]["settings"]
    alike = [past for past in scored if past["split"]["settings"] == settings]
    same_data = [past for past in alike if past["inputs"]["data"] == run["inputs"]["data"]]
    others = [
        past["split"]["settings"] for past in earlier if past["split"]["settings"] != settings
    ]
    return {
        "specifications": len({past["identity"] for past in alike}),
        "edits": sum(
            a["search"] != b["search"] and a["identity"] != b["identity"]
            for a, b in pairwise(alike)
        ),
        "on_this_data": len({past["identity"] for past in same_data}),
        "other_splits": len({repr(other) for other in others}),
        "split_changes": sorted(
            {key for other in others for key in settings if other[key] != settings[key]}
        ),
    }
