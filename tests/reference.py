"""Real data sets with R's answers. They are kept outside the project, so tests skip without them."""

import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference"
ABSENT = pytest.mark.skip(reason="needs the reference data in ../shared/reference")


def table(name):
    if not (FOLDER / name).exists():
        pytest.skip(**ABSENT.kwargs)
    return pd.read_csv(FOLDER / name)


def answers(name):
    if not (FOLDER / name).exists():
        pytest.skip(**ABSENT.kwargs)
    return json.loads((FOLDER / name).read_text())


def cases(name):
    """One pytest parameter for each entry of a JSON list."""
    if not (FOLDER / name).exists():
        return [pytest.param(None, marks=ABSENT)]
    return [pytest.param(case, id=case.get("name", str(i))) for i, case in enumerate(answers(name))]
