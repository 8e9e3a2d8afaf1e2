import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import simulated

import panjen_engine as pj

DATA = simulated(400)
KEYS = [{}, {"id": "id"}, {"id": ["group", "id"]}, {"group": "group"}]


def held_out(data, **options):
    return set(pj.split(data, **options)[1].index)


@given(st.integers(0, 10**6), st.sampled_from(KEYS), st.integers(300, 399))
def test_a_row_keeps_its_side_when_rows_are_added_and_shuffled(seed, keys, size):
    grown = DATA.sample(frac=1, random_state=seed)[DATA.columns[::-1]]
    assert held_out(grown, seed=seed, **keys) & set(range(size)) == held_out(
        DATA.head(size), seed=seed, **keys
    )


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("dtype", [float, "str", "Int64", "category", "int16", object])
def test_the_storage_type_does_not_matter(keys, dtype):
    assert held_out(DATA.astype({"id": dtype, "group": dtype}), **keys) == held_out(DATA, **keys)


def test_the_sides_never_change_between_releases():
    ids = pd.DataFrame(
        {"id": range(30), "name": [f"é{i}" for i in range(30)], "x": np.arange(30) / 7}
    )
    found = [sorted(held_out(ids, **keys)) for keys in ({"id": "id"}, {"id": "name"}, {})]
    # A record of our own output: it cannot show that the hash is good, only that it is the same.
    assert found == [
        [9, 15, 17, 26, 29],
        [10, 18, 22, 23, 24, 25, 26, 27],
        [0, 2, 9, 10, 11, 13, 14, 18, 21, 24, 26, 27, 29],
    ]


def test_the_share_and_the_seed():
    ids = pd.DataFrame({"id": np.arange(100_000) + 10**18})
    first, second = (held_out(ids, id="id", holdout=0.2, seed=seed) for seed in (1, 2))
    assert len(first) == pytest.approx(20_000, abs=400) and len(first & second) == pytest.approx(
        4000, abs=200
    )
    assert first < held_out(ids, id="id", holdout=0.3) and first == held_out(
        ids.astype("str"), id="id", holdout=0.2
    )


def test_groups_stay_whole_and_time_holds_out_the_latest():
    train, holdout = pj.split(DATA, group="group")
    assert not set(train.group) & set(holdout.group)
    train, holdout = pj.split(DATA, time="year")
    assert train.year.max() < holdout.year.min() and len(holdout) == pytest.approx(120, abs=20)
    dated = DATA.assign(day=pd.to_datetime(DATA.year.astype(str) + "-06-01"))
    assert held_out(dated, time="day", cutoff="2011-01-01") == held_out(
        DATA, time="year", cutoff=2011
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "group"}, "repeats in 360 rows"),
        ({"group": "kind"}, "3 groups, of which"),
        ({"time": "year", "cutoff": 2050}, "no held-out rows"),
        ({"time": "year", "cutoff": 1990}, "no training rows"),
        ({"time": "kind"}, "not a number or a date"),
        ({"holdout": 30}, "from 0 to below 1"),
        ({"group": "group", "time": "year"}, "Choose one"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.split(DATA, **options)
