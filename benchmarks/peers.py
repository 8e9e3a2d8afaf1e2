"""The peers' times, in seconds. Each has its data in memory before the clock starts."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

HERE = Path(__file__).parent
FORMS = [[-2], [-1], [-0.5], [0], [0.5], [1], [2], [1, 2], []]


def best_time(work: Callable[[], object], budget: float = 3.0) -> float:
    """The quickest of up to seven tries, stopping once `budget` seconds are spent."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _with_powers(data: pd.DataFrame, variable: str) -> tuple[pd.DataFrame, list[list[str]]]:
    x, powers = data[variable], sorted({power for form in FORMS for power in form})
    columns = {f"p{i}": np.log(x) if power == 0 else x**power for i, power in enumerate(powers)}
    return data.assign(**columns), [[f"p{powers.index(power)}" for power in form] for form in FORMS]


def glum(data: pd.DataFrame, outcome: str, controls: list[str], variable: str, kind: str) -> float:
    """The nine parametric forms. Making their columns, and scoring the fits, is not timed."""
    from glum import GeneralizedLinearRegressor

    wide, forms = _with_powers(data, variable)
    family = {"gaussian": "normal", "logit": "binomial"}.get(kind, kind)
    has_factors = any(wide[name].dtype == "category" for name in controls)
    total = 0.0
    for form in forms:
        design = wide[[*controls, *form]]
        design = design if has_factors else np.asfortranarray(design)
        model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True)
        with warnings.catch_warnings(action="ignore"):
            total += best_time(lambda: model.fit(design, wide[outcome].to_numpy()), 0.3)
    return total


def pyfixest(data: pd.DataFrame, formula: str, variable: str) -> float:
    """The nine parametric forms in one call, which lets it share the demeaning."""
    from pyfixest import feols

    wide, forms = _with_powers(data, variable)
    model = (
        f"{formula} + sw0({', '.join(' + '.join(form) for form in forms if form)}) | firm + period"
    )
    with warnings.catch_warnings(action="ignore"):
        feols(model, wide.head(100_000), vcov="iid")  # any compiling is done here
        return best_time(
            lambda: feols(model, wide, vcov="iid", copy_data=False, store_data=False, lean=True)
        )


def in_r(
    tasks: list[str], data: pd.DataFrame, formula: str, variable: str, kind: str = "gaussian"
) -> list[float]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        csv.write_csv(pa.Table.from_pandas(data, preserve_index=False), file.name)
        commands = (
            ["Rscript", HERE / "peers.R", task, file.name, formula, variable, kind]
            for task in tasks
        )
        return [
            float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            for command in commands
        ]
