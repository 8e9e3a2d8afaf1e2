"""Hard data gets a right answer or a clear refusal."""

import resource
import subprocess
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import PANJEN, simulated, write_project

import panjen_engine as pj

DATA = simulated(300)


def correct_digits(found, certified):
    return -np.log10(np.max(np.abs(np.asarray(found) / certified - 1)) + 1e-17)


def test_longley_is_at_least_as_accurate_as_lm(r):
    data = sm.datasets.longley.load_pandas().data
    certified = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683,
                 -1.03322686717359, -0.511041056535807e-1, 1829.15146461355]  # fmt: skip
    found = pj.fit(data, "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR").coefficients
    assert correct_digits(found, certified) >= correct_digits(r["nist"]["longley"], certified)


@pytest.mark.parametrize(("name", "ratio"), [("wampler1", 1.0), ("wampler2", 0.1)])
def test_wampler_is_at_least_as_accurate_as_lm(r, name, ratio):
    x, certified = np.arange(21.0), ratio ** np.arange(6)
    data = pd.DataFrame({"x": x, "y": np.round(np.polynomial.polynomial.polyval(x, certified), 5)})
    found = pj.fit(data, "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)").coefficients
    # Wampler2's outcomes are not exact in binary. The exact solution for them as stored has 13.2 of
    # the certified digits, and any more than that, as lm has, are rounding errors that happen to
    # cancel.
    powers = np.array([[Fraction(int(value)) ** k for k in range(6)] for value in x])
    system = powers.T @ np.column_stack([powers, [Fraction(value) for value in data.y]])
    for k in range(6):
        system -= np.outer(system[:, k] - (np.arange(6) == k), system[k] / system[k, k])
    exact = system[:, 6].astype(float)
    assert correct_digits(found, exact) >= correct_digits(r["nist"][name], exact)


def test_ill_conditioned_controls_on_many_rows_fall_back_to_qr():
    data = simulated(30_000).assign(t=lambda d: 2000 + d.c.clip(upper=5))
    raw = pj.rank(data, "y ~ t + I(t^2) + I(t^3) + z", "a").table
    centred = pj.rank(data, "y ~ t + I((t - 2000)^2) + z", "a").table  # the cube adds under 1e-7
    cubic = pj.rank(data, "y ~ poly(t, 3) + z", "a").table
    expected = cubic if raw.df["base"] == cubic.df["base"] else centred
    assert np.subtract(raw.loglik, expected.loglik).abs().max() < 0.01


def test_two_values_give_a_line_and_three_a_small_smooth():
    rows = DATA.assign(two=1.0 + (DATA.a > 1), three=np.digitize(DATA.a, [0.7, 1.4]) + 1)
    two = pj.rank(rows, "y ~ z", "two")
    assert two.best == "x" and two.table.drop("base").bic.std() < 1e-8
    table = pj.rank(rows, "y ~ z", "three", forms=["panjen", "rcs(4)"]).table
    assert table.loglik["x+x^2"] == pytest.approx(pj.fit(rows, "y ~ z + factor(three)").fit.loglik)
    assert table.df["smoothing"] <= table.df["x+x^2"] and "needs 4 distinct" in table.note["rcs(4)"]


def test_a_narrow_range_far_from_zero_keeps_its_curvature():
    forms = ["x", "x+x^2", "poly(3)", "rcs(4)"]
    near, far = (
        pj.rank(DATA.assign(a=DATA.a + origin), "y ~ z", "a", forms=forms).table.bic
        for origin in (0, 1e9)
    )
    assert np.subtract(near, far).abs().max() < 1e-3


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "Int8", "float32"])
def test_small_types_do_not_overflow(dtype):
    rows = DATA.assign(a=(DATA.a * 10).round().clip(1, 120), k=(DATA.b * 10).round().clip(1, 120))
    small = pj.rank(rows.astype({"a": dtype, "k": dtype}), "y ~ I(k^3) + I(k * k)", "a").table
    assert_allclose(small.bic, pj.rank(rows, "y ~ I(k^3) + I(k * k)", "a").table.bic)


def test_missing_and_infinite_values_are_counted_and_every_form_has_the_same_rows():
    rows = DATA.assign(w=1.0)
    rows.loc[:4, "a"], rows.loc[3:9, "z"], rows.loc[10, "y"], rows.loc[11, "w"] = (
        np.nan,
        np.inf,
        -np.inf,
        0,
    )
    ranking = pj.rank(rows, "y ~ z", "a", weights="w")
    assert ranking.dropped == {"infinite y": 1, "infinite z": 7, "missing a": 3, "zero w": 1}
    assert_allclose(ranking.table.bic, pj.rank(DATA.iloc[12:], "y ~ z", "a").table.bic)


def test_a_perfect_fit_picks_the_simplest_perfect_form():
    ranking = pj.rank(DATA.assign(y=2 + 3 * DATA.a), "y ~ z", "a")
    assert ranking.best == "x" and "perfect fit" in ranking.table.note["x"]


@pytest.mark.parametrize(
    ("changes", "formula", "variables", "message"),
    [
        ({"a": 7}, "y ~ z", ["a"], "'a' is 7 in all 300 rows"),
        ({}, "y ~ z + log(a)", ["a"], "both a control and a candidate"),
        ({}, "log(y) ~ z", ["y"], "both the outcome and a candidate"),
        ({"b": DATA.a * 0.3048}, "y ~ z", ["a", "b"], "'a' duplicates 'b'"),
        ({"y": 1.5}, "y ~ z", ["a"], "same value in all"),
        ({"y": DATA.z * 2}, "y ~ z", ["a"], "controls alone predict y perfectly"),
        ({}, "y ~ factor(id)", ["a"], "as many coefficients as there are rows"),
        ({"z": DATA.z.where(DATA.id < 2)}, "y ~ z", ["a"], "298 rows: missing z"),
        ({"z": np.nan}, "y ~ z", ["a"], "300 rows: missing z"),
        (
            {"z": DATA.z.astype(object).where(DATA.id != 7, "oops")},
            "y ~ z",
            ["a"],
            "'z' must be numeric, but row 7 has 'oops'",
        ),
        ({}, "y ~ z", ["kind"], "'kind' must be numeric"),
        (
            {"y": DATA.y.where(DATA.id > 9, 0)},
            "log(y) ~ z",
            ["a"],
            "undefined in 10 rows.*two_part.*poisson.*filter",
        ),
    ],
)
def test_refusals_name_the_cause(changes, formula, variables, message):
    with pytest.raises(pj.InputError, match=message):
        pj.select(DATA.assign(**changes), formula, variables)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson", "formula": "z ~ 1"}, "must be zero or more, but z is -"),
        ({"family": "binomial"}, "between 0 and 1"),
        ({"family": "binomial", "formula": "kind ~ 1"}, "two labels, but kind has 3"),
        ({"weights": "z"}, "cannot be negative"),
        ({"frequency": "c"}, "count observations"),
        ({"family": "gama"}, "Did you mean 'gamma'"),
        ({"link": "logit"}, "no link 'logit'"),
        ({"wieghts": "c"}, "Did you mean 'weights'"),
    ],
)
def test_impossible_models_are_refused(options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.rank(DATA, **{"formula": "y ~ 1", "variable": "a", **options})


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)
OVERSIZED = {
    "levels": ({"model": {"formula": "y ~ factor(id)"}}, "the limit is 2,000"),
    "columns": (
        {"model": {"formula": "y ~ factor(id %% 1000):factor(id %% 999)"}},
        "the limit is 5,000",
    ),
    "terms": (
        {"model": {"formula": "y ~ " + " * ".join(f"v{i}" for i in range(40))}},
        "more than 2,000 terms",
    ),
    "brackets": (
        {"model": {"formula": "y ~ " + "(" * 3000 + "z" + ")" * 3000}},
        "nests more than 40",
    ),
    "chain": ({"source": {"filter": " + ".join(["z"] * 3000)}}, "more than 120 operations"),
    "characters": ({"model": {"formula": "y ~ " + "z + " * 9000 + "z"}}, "the limit is 20,000"),
    "forms": (
        {"variables": {"a": {"forms": [f"log(x+{i})" for i in range(900)]}}},
        "at most 500 forms",
    ),
    "knots": ({"variables": {"a": {"forms": ["rcs(1000000000)"]}}}, "3 to 50 knots"),
    "candidates": ({"variables": [f"v{i}" for i in range(5000)]}, "from 1 to 200"),
    "aliases": (ALIASES, "more than 50,000 values"),
    "nesting": ("a: " + "[" * 50_000, "more than 40 levels"),
    "cycle": ("a: &a [*a]", "more than 40 levels"),
    "bytes": ("# " + "x" * 2_000_000, "the limit for a config"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_limits_are_refused_within_a_cap_on_memory_and_time(tmp_path, name):
    config, message = OVERSIZED[name]
    write_project(tmp_path, simulated(5000), **({} if isinstance(config, str) else config))
    if isinstance(config, str):
        (tmp_path / "config.yaml").write_text(config)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    done = subprocess.run(
        [*PANJEN, "check"], cwd=tmp_path, capture_output=True, text=True, preexec_fn=cap
    )
    assert done.returncode == 2 and message in done.stderr and len(done.stderr) < 500, done.stderr
