"""A fit for each subset, and the same results from a real Dask cluster as from this process."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from regression_data import TOBIT, tobit

import stancens as sc
from stancens.engine.toolchain import ensure_toolchain

QUIET = {"seed": 1, "progress": False}
BUILD = partial(sc.Regression, TOBIT + "x + C(arm)")


@pytest.fixture(scope="module")
def table():
    return tobit(240).assign(site=np.resize(["north", "south", "west"], 240))


def test_one_failure_keeps_the_other_fits(table):
    broken = table.assign(x=table["x"].mask(table.index == 4))
    with pytest.warns(sc.StancensWarning, match="2 of 3 subsets.*\n.*'south' failed.*row 4"):
        fits = sc.fit_each(BUILD, broken, "site", method="map", **QUIET)
    assert list(fits) == ["north", "west"]
    assert list(fits.failures) == ["south"]
    alone = BUILD(table[table["site"] == "west"]).fit("map").summary()
    pd.testing.assert_frame_equal(fits.summary().loc["west"], alone, check_names=False)


def test_several_columns_and_each_subsets_warnings(table):
    hidden = table.assign(code=table["code"].mask(table["site"] == "west", -1))
    with pytest.warns(sc.StancensWarning, match="Only the prior"):
        fits = sc.fit_each(
            partial(sc.Regression, TOBIT + "1"), hidden, ["site", "arm"], method="map", **QUIET
        )
    assert set(fits.warnings) == {("west", "control"), ("west", "drug")}
    assert fits.summary().index.names == ["site", "arm", "parameter"]


def test_mistakes_that_spoil_every_subset_are_errors(table):
    with pytest.raises(sc.DataError, match="'site' is missing in row 3"):
        sc.fit_each(BUILD, table.assign(site=table["site"].mask(table.index == 3)), "site")
    with pytest.raises(sc.ModelError, match="Did you mean 'arm'"):
        sc.fit_each(partial(sc.Regression, TOBIT + "arms"), table, "site", **QUIET)


LABELS = ["zinc", "lead ", "lead", "zinc"] * 60
COLUMNS = {
    **{str(dtype): pd.Series(LABELS, dtype=dtype) for dtype in (object, "string[python]", "category")},
    "arrow": pd.Series(LABELS, dtype=pd.ArrowDtype(pa.string())),
    "dictionary": pd.Series(LABELS, dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    **{dtype: pd.Series([7, 0, 0, 7] * 60, dtype=dtype) for dtype in ("int64", "Int8", "float64", "bool")},
    "dates": pd.Series(pd.to_datetime(["2021", "2020", "2020", "2021"] * 60)),
    "pairs": pd.Series([(2, 1), (1, 2), (1, 2), (2, 1)] * 60),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_subset_gets_all_its_rows_whatever_the_labels_dtype(table, kind):
    data = table.assign(g=COLUMNS[kind]).set_axis([0] * 240)
    fits = sc.fit_each(partial(sc.Regression, "y ~ 1", priors="flat"), data, "g", method="map")
    inner = np.isin(np.arange(240) % 4, [1, 2])
    means = [data["y"][inner].mean(), data["y"][~inner].mean()]
    assert fits.summary().xs("Intercept", level="parameter").iloc[:, 0].tolist() == pytest.approx(means)
    assert [len(fits[label].model.data) for label in COLUMNS[kind][:4]] == [120] * 4


@pytest.mark.parametrize("name", ["parameter", "class", "lead (µg/l)", "", 0, ("a", 1)])
def test_any_column_name_will_do(table, name):
    data = table.set_axis([name if old == "site" else old for old in table], axis=1)
    for by in (name, [name]):
        summary = sc.fit_each(BUILD, data, by, method="map").summary().reset_index()
        assert summary[str(name)].unique().tolist() == ["north", "south", "west"]


@pytest.mark.parametrize("blank", [None, "", "  "])
@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
def test_a_row_without_a_label_is_named(table, blank, dtype):
    labels = pd.Series([blank, *table["site"][1:]], dtype=dtype)
    with pytest.raises(sc.DataError, match="'site' is missing in row 0"):
        sc.fit_each(BUILD, table.assign(site=labels), ["arm", "site"])


class Fatal(str):
    """Kills the worker that receives it, as a lack of memory might."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_worker_that_dies_loses_no_finished_fit(table):
    marked = table.assign(
        note=pd.Series([Fatal() if site == "west" else "" for site in table["site"]], dtype=object)
    )
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.warns(sc.StancensWarning, match="'west' failed: The executor"),
    ):
        fits = sc.fit_each(BUILD, marked, "site", method="map", executor=executor, **QUIET)
    assert list(fits) == ["north", "south"]


def everything(table, executor):
    model = BUILD(
        table.assign(y=table["y"].mask(table.index == 0, 60), code=table["code"].mask(table.index == 0, 0))[
            :40
        ]
    )
    fit = model.fit(**QUIET)
    return [
        sc.fit_each(BUILD, table, "site", executor=executor, **QUIET).summary().to_numpy(),
        fit.kfold(4, seed=1, executor=executor).elpd,
        fit.loo(refit=True, executor=executor).elpd,
        sc.calibrate(BUILD(table), 4, censoring={"left": 0}, executor=executor, **QUIET).ranks.to_numpy(),
    ]


@pytest.mark.long  # each worker compiles from an empty cache
def test_a_dask_cluster_with_separate_caches_gives_the_same_results(table, tmp_path):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        for number, worker in enumerate(client.nthreads()):
            own = {
                "STANCENS_CACHE": str(tmp_path / str(number)),
                "CMDSTAN": str(ensure_toolchain().cmdstan.home),
            }
            client.run(lambda values: os.environ.update(values), own, workers=[worker])
        remote = everything(table, client.get_executor())
    assert list(tmp_path.glob("*/programs"))
    for found, expected in zip(remote, everything(table, None), strict=True):
        np.testing.assert_array_equal(found, expected)
