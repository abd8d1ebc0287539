"""A fit for each subset, and the same results from a real Dask cluster as from this process."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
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
