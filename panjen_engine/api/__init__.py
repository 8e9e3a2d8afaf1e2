"""The Python functions. Each checks its arguments and calls what the pipeline calls."""

from panjen_engine.api.models import (
    box_cox_grid,
    box_tidwell,
    drop_terms,
    fit,
    rank_outcome,
    stepwise,
)
from panjen_engine.api.search import load, rank, read, select, split, validate

__all__ = [
    "box_cox_grid",
    "box_tidwell",
    "drop_terms",
    "fit",
    "load",
    "rank",
    "rank_outcome",
    "read",
    "select",
    "split",
    "stepwise",
    "validate",
]
