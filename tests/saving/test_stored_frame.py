import datetime
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stancens as sc
from stancens.results.saving.stored_frame import decode_frame, encode_frame

VALUES = {
    "float": [0.1, np.nan, np.inf],
    "float32": np.array([0.1, 2, 3], "float32"),
    "large integers": [2**62 + 1, 0, -1],
    "bool": [True, False, True],
    "nullable integers": pd.array([2**62 + 1, None, 3], "Int64"),
    "nullable floats": pd.array([0.1, None, 3], "Float64"),
    "nullable bool": pd.array([True, None, False], "boolean"),
    "text": ["<0,5", None, "é\0/$"],
    "string": pd.array(["a", None, ""], "string"),
    "mixed": np.array([1, "1", None], object),
    "decimals": [Decimal("0.1"), Decimal(2), None],
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "times": pd.to_datetime(["2020-01-01", None, "2021-06-01"]),
    "zoned times": pd.to_datetime(["2020-01-01", None, "2021-06-01"]).tz_localize("Europe/Paris"),
    "zones with odd names": pd.to_datetime(["2020-01-01"] * 3).tz_localize("America/Port-au-Prince"),
    "offsets": pd.to_datetime(["2020-01-01T00:00+05:30"] * 3),
    "zoned bins": pd.interval_range(pd.Timestamp("2020-01-01", tz="Etc/GMT+5"), periods=3),
    "sparse": pd.arrays.SparseArray([0.5, np.nan, 0]),
    "quarters": pd.period_range("2020", periods=3, freq="Q-NOV"),
    "durations": pd.to_timedelta([1, None, 2.5], "D"),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "categories": pd.Categorical(["low", None, "high"], ["low", "high"], ordered=True),
    "number categories": pd.Categorical([3, 1, 3], [3, 1]),
    "bins": pd.cut([1, 5, 9], [0, 2.5, 10]),
    "arrow floats": pd.array([0.1, None, 3], "float64[pyarrow]"),
    "arrow durations": pd.array([datetime.timedelta(1), None, datetime.timedelta(2)], "duration[s][pyarrow]"),
}


def round_trip(frame):
    description, arrays = encode_frame(frame)
    assert all(array.dtype.kind in "iuf" for array in arrays.values())
    return decode_frame(json.loads(json.dumps(description)), arrays)


@pytest.mark.parametrize("name", VALUES)
def test_values_survive_as_a_column_and_as_an_index(name):
    frame = pd.DataFrame({name: VALUES[name], ("a/b", 1): 1})
    for variant in (frame, frame.set_index(name), frame.set_index(name, append=True)):
        restored = round_trip(variant)
        pd.testing.assert_frame_equal(
            restored, variant, check_exact=True, check_column_type=False, check_freq=False
        )


@pytest.mark.parametrize("dtype", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_arrow_text_gives_the_same_fit(dtype, tmp_path):
    labels = pd.arrays.ArrowExtensionArray(pa.array(["z", "a", "m"] * 4).cast(dtype))
    fit = sc.Regression("y ~ g", pd.DataFrame({"g": labels, "y": np.arange(12.0)})).fit("map")
    fit.save(tmp_path / "fit.nc")
    assert sc.load(tmp_path / "fit.nc").log_lik().identical(fit.log_lik())


def test_other_objects_are_refused_by_name():
    with pytest.raises(sc.DataError, match=r"index cannot be saved.*UUID"):
        encode_frame(pd.DataFrame({"x": [1]}, index=[uuid.UUID(int=1)]))
