import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from support import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ames():
    return (
        pd.read_csv(ROOT / "data/ames.csv", dtype={"parcel": str}).dropna().reset_index(drop=True)
    )


@pytest.fixture(scope="session")
def r():
    """R's answers, from reference/make.R."""
    return json.loads((Path(__file__).parent / "reference/results.json").read_text())


@pytest.fixture(scope="session")
def shared():
    """Reads third-party data that the project may not ship, from a folder beside the checkout."""

    def read(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"needs third-party data that is not part of the project: {name}")
        return pd.read_csv(path)

    return read
