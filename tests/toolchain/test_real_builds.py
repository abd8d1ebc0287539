"""Real compiles: the tuned build is right, repeatable, and agrees with CmdStan's own flags."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stancens.engine.toolchain import (
    check_syntax,
    common_header,
    compile_program,
    ensure_toolchain,
    preamble,
    tuning,
)
from stancens.engine.toolchain.header import Header
from stancens.errors import EngineError

ALGEBRA = Path(__file__).with_name("algebra.stan").read_text()
DECAY = Path(__file__).with_name("decay.stan").read_text()
EXTREMES = np.array(
    [0, 5e-324, 1e-310, 1e-300, 1e-5, 1, 2, 700, 710, 1e300, np.inf, -np.inf, np.nan, -1, -700, 3]
)
SAMPLE = "sample num_warmup=150 num_samples=50 algorithm=hmc metric=dense_e"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(1003, 37))  # large enough that Eigen's products work on the heap
    return {"N": 1003, "K": 37, "X": x, "y": x.mean(axis=1) + rng.normal(size=1003), "extremes": EXTREMES}


def run(executable, method, data, folder, **env):
    folder.mkdir(exist_ok=True)
    (folder / "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
    files = ["data", f"file={folder}/data.json", "output", f"file={folder}/out.csv", "sig_figs=17"]
    command = [executable, *method.split(), *files, "random", "seed=1"]
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return pd.concat(pd.read_csv(file, comment="#") for file in sorted(folder.glob("out*.csv")))


def test_wide_vector_code_agrees_with_numpy(data, tmp_path):
    draws = run(compile_program(ALGEBRA), SAMPLE, data, tmp_path)
    x, last = data["X"], draws.iloc[-1]
    weights = np.exp(x @ last.filter(like="beta").to_numpy() / 10)
    root = np.linalg.cholesky(x.T @ (weights[:, None] * x) + np.eye(data["K"]))
    np.testing.assert_allclose(last.filter(like="root."), np.diag(root), rtol=1e-12)
    least_squares = np.linalg.lstsq(x, data["y"])[0]
    np.testing.assert_allclose(draws.filter(like="beta").mean(), least_squares, atol=0.03)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(last.filter(like="roots"), np.sqrt(EXTREMES), rtol=1e-15)
        np.testing.assert_allclose(last.filter(like="exps"), np.exp(EXTREMES), rtol=1e-15, atol=1e-307)
        normal = ~((EXTREMES > 0) & (EXTREMES < 1e-307))  # Eigen's log rounds subnormal numbers up
        np.testing.assert_allclose(last.filter(like="logs")[normal], np.log(EXTREMES[normal]), rtol=1e-15)


def test_draws_do_not_depend_on_memory_addresses_or_threads(data, tmp_path):
    executable, method = compile_program(ALGEBRA), "sample num_warmup=20 num_samples=5 num_chains=3"
    first, *others = (
        run(executable, method, data, tmp_path / ("x" * (1 + 16 * i)), STAN_NUM_THREADS=str(1 + i % 3))
        for i in range(4)
    )
    for other in others:
        pd.testing.assert_frame_equal(other, first, check_exact=True)


def test_a_decimal_comma_locale_changes_nothing(data, tmp_path):
    name = "de_DE.UTF-8"
    made = subprocess.run(
        f"localedef -i de_DE -f UTF-8 ./{name}", shell=True, cwd=tmp_path, capture_output=True
    )
    if made.returncode:
        pytest.skip("this machine cannot make a German locale")
    executable = compile_program(ALGEBRA)
    german = run(executable, "optimize", data, tmp_path / "de", LOCPATH=str(tmp_path), LC_ALL=name)
    pd.testing.assert_frame_equal(german, run(executable, "optimize", data, tmp_path / "c"), check_exact=True)


def test_syntax_is_checked_by_stanc():
    assert check_syntax(DECAY + "// Größe\n") is None
    assert "speed" in check_syntax("model { target += speed; }")
    with pytest.raises(EngineError, match="speed"):
        compile_program("model { target += speed; }")


def test_rare_headers_are_left_out_only_when_unused():
    home = ensure_toolchain().cmdstan.home
    assert preamble.preamble_for("stan::math::ode_bdf_tol(f)", home) == preamble.FULL
    trimmed = preamble.preamble_for("stan::math::normal_lpdf(skew_data)", home)
    assert "ODE_BDF" in trimmed
    assert "PROB_NORMAL_LPDF" not in trimmed


def stock_build(code, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "model_flags", lambda flags: [])
        patch.setattr(preamble, "preamble_for", lambda cpp, home: "")
        patch.setattr("stancens.engine.toolchain.header._has_room", lambda: False)
        return compile_program(code, optimize=False)


@pytest.mark.long
@pytest.mark.parametrize("code", [ALGEBRA, DECAY], ids=["algebra", "decay"])
def test_every_method_agrees_with_a_stock_build(code, data, tmp_path, monkeypatch):
    tuned, stock = compile_program(code), stock_build(code, monkeypatch)
    data = data | {"extremes": np.arange(1.0, 17)}  # CmdStan cannot read its own infinities back
    run(stock, "optimize jacobian=1", data, tmp_path / "mode")
    run(stock, SAMPLE, data, tmp_path / "draws")
    methods = {  # iterations amplify rounding
        "optimize": 1e-5,
        "laplace mode=../mode/out.csv draws=20": 1e-6,
        "pathfinder num_paths=1 num_draws=20 max_lbfgs_iters=8": 1e-5,
        "sample num_warmup=0 num_samples=5 adapt engaged=0 algorithm=hmc metric=dense_e stepsize=0.005": 1e-6,
        "generate_quantities fitted_params=../draws/out.csv": 1e-12,
        "log_prob constrained_params=../draws/out.csv": 1e-9,
    }
    for method, tolerance in methods.items():
        if method.startswith("generate") and "generated quantities" not in code:
            continue
        ours, theirs = (run(executable, method, data, tmp_path / "run") for executable in (tuned, stock))
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=method)


@pytest.mark.long
def test_the_precompiled_header_changes_no_bit(data, tmp_path, monkeypatch):
    common_header(ensure_toolchain()).build()
    with_header = compile_program(f"{ALGEBRA}// {os.urandom(8).hex()}")
    monkeypatch.setattr(Header, "is_ready", lambda self: False)
    monkeypatch.setattr("stancens.engine.toolchain.header._has_room", lambda: False)
    without = compile_program(f"{ALGEBRA}// {os.urandom(8).hex()}")
    draws = [run(executable, SAMPLE, data, tmp_path) for executable in (with_header, without)]
    pd.testing.assert_frame_equal(*draws, check_exact=True)
