"""One Stan program with one data set, and CmdStan's methods on them, in arrays."""

import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import stanio
from tqdm.auto import tqdm

from ..arrays import Floats
from .options import FitOptions
from .process import SupervisedModel
from .scratch import Guard, temporary_folder
from .toolchain import compile_program

Values = Mapping[str, Any]
_DIGITS = 12
_ITERATION = re.compile(r"Iteration:\s+(\d+)")
_ARVIZ_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
    "lp_approx__": "lp_approx",
}


@dataclass(frozen=True)
class StanOutput:
    """Stan's variables, and sampler statistics under ArviZ's names. All have shape (chain, draw, ...)."""

    variables: Mapping[str, Floats]
    stats: Mapping[str, Floats]


class Runner:
    """Runs a compiled program on data that are written once. Made by `open_runner`."""

    def __init__(self, executable: Path, data: Values, guard: Guard, options: FitOptions) -> None:
        self.options = options
        self._model = SupervisedModel(executable, guard)
        self._folder = guard.folder
        self._data = self._write("data.json", data)

    def sample(self, label: str, warmup: int, stream: int = 0, **settings: Any) -> StanOutput:
        """NUTS, with cmdstanpy's `settings`. Each `stream` has its own random numbers."""
        options = self.options
        threads = options.chains * (options.threads_per_chain or 1)
        if "inits" in settings:
            settings["inits"] = self._write_inits(settings["inits"], options.chains)
        if (metric := settings.get("inv_metric")) is not None:
            settings["metric"] = "dense_e" if metric.ndim == 2 else "diag_e"
            settings["inv_metric"] = self._write("metric.json", {"inv_metric": metric})
        iterations = warmup + options.draws
        # If Python is killed, a chain dies at its next report, when it finds that no one is reading.
        refresh = min(max(1, iterations // 50), 100)
        with (
            self._progress(label, options.chains * iterations, refresh) as on_line,
            self._run(threads, on_line, stream) as common,
        ):
            files = self._model.sample_files(
                chains=options.chains,
                parallel_chains=min(options.chains, options.cores),
                iter_warmup=warmup,
                iter_sampling=options.draws,
                refresh=refresh,
                show_progress=False,
                **common,
                **settings,
            )
            return _read_output(files, options.draws)

    def optimize(self, inits: Values, **settings: Any) -> StanOutput:
        """The best point that the optimiser reached, converged or not, as one draw."""
        with self._run(self.options.threads_per_chain or 1) as common:
            start = self._write("start.json", inits)
            fit = self._model.optimize(inits=start, require_converged=False, **common, **settings)
            return _read_output([fit.csv_file])

    def pathfinder(self, inits: Sequence[Values], draws: int, **settings: Any) -> StanOutput:
        """Unweighted draws from a path for each of `inits`, with the statistics `lp` and `lp_approx`."""
        with self._run(self.options.cores) as common:
            fit = self._model.pathfinder(
                inits=self._write_inits(inits, len(inits)),
                num_paths=len(inits),
                num_single_draws=draws,
                psis_resample=False,
                **common,
                **settings,
            )
            output = _read_output([fit.csv_file])
        order = np.argsort(output.stats["lp_approx"][0])  # paths are written in the order that they finish
        return StanOutput(
            *({k: a[:, order] for k, a in part.items()} for part in (output.variables, output.stats))
        )

    def generate(self, parameters: Mapping[str, Floats]) -> StanOutput:
        """Generated quantities at given values, each (chain, draw, ...), of all the program's parameters.

        Transformed parameters that the program writes must be given too, after them and in order.
        """
        shape = next(iter(parameters.values())).shape[:2]
        header = [
            ".".join([name, *(str(i + 1) for i in reversed(cell))])
            for name, array in parameters.items()
            for cell in np.ndindex(array.shape[:1:-1])
        ]
        table = np.hstack(
            [a.T.reshape(-1, *shape[::-1]).T.reshape(np.prod(shape), -1) for a in parameters.values()]
        )
        given, output = self._folder / "parameters.csv", self._folder / "generated.csv"
        np.savetxt(given, table, delimiter=",", header=",".join(header), comments="")
        self._command("generate_quantities", f"fitted_params={given}", output=output)
        generated = _read_output([output]).variables
        return StanOutput({name: a.reshape(*shape, *a.shape[2:]) for name, a in generated.items()}, {})

    def log_density(self, unconstrained: Floats) -> tuple[Floats, Floats]:
        """Stan's log density, with its Jacobian, and its gradient at each row of `unconstrained`."""
        points, output = self._write("points.json", {"params_r": unconstrained}), self._folder / "density.csv"
        self._command("log_prob", f"unconstrained_params={points}", output=output)
        table = _read_table(output)[1]
        return table[:, 0], table[:, 1:]

    def _command(self, *method: str, output: Path) -> None:
        # cmdstanpy takes these two methods' input only from its own fits, or one point at a time.
        arguments = [*method, "data", f"file={self._data}", "output", f"file={output}", "sig_figs=17"]
        with self._model.supervised(self.options.threads_per_chain or 1):
            self._model.run([*arguments, "random", f"seed={self._seed(0)}"], self._folder / "transcript.txt")

    def _seed(self, stream: int) -> int:
        return int(np.random.SeedSequence([self.options.seed, stream]).generate_state(1)[0] >> 1)

    def _write(self, name: str, values: Values) -> str:
        plain = {
            key: np.ascontiguousarray(v) if np.ndim(v) else np.asarray(v).item() for key, v in values.items()
        }
        (self._folder / name).write_bytes(orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY))
        return str(self._folder / name)

    def _write_inits(self, inits: Values | Sequence[Values], chains: int) -> str:
        """Given values and not files, cmdstanpy would write to a folder that it makes only once."""
        each = [inits] * chains if isinstance(inits, Mapping) else inits
        for chain, values in enumerate(each, 1):
            self._write(f"inits_{chain}.json", values)
        return self._write("inits.json", each[0])

    @contextmanager
    def _run(
        self, threads: int, on_line: Callable[[str], None] | None = None, stream: int = 0
    ) -> Iterator[dict[str, Any]]:
        with (
            tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as output,
            self._model.supervised(min(threads, self.options.cores), on_line),
        ):
            yield {"data": self._data, "output_dir": output, "seed": self._seed(stream), "sig_figs": _DIGITS}

    @contextmanager
    def _progress(self, label: str, total: int, refresh: int) -> Iterator[Callable[[str], None] | None]:
        if not self.options.progress:
            yield None
            return
        lock = threading.Lock()
        with tqdm(desc=label, total=total, leave=False) as bar:

            def on_line(line: str) -> None:
                if (match := _ITERATION.search(line)) and match[1] != "1":
                    with lock:
                        bar.update(min(refresh, total - bar.n))

            yield on_line


@contextmanager
def open_runner(code: str, data: Values, options: FitOptions, optimize: bool = True) -> Iterator[Runner]:
    """Compile `code` if it is not cached, and keep the run's files until the end. Data must be finite."""
    executable = compile_program(
        code, threads=(options.threads_per_chain or 1) > 1, optimize=optimize, progress=options.progress
    )
    with temporary_folder() as folder, closing(Guard(folder)) as guard:
        yield Runner(executable, data, guard, options)


def _read_table(path: Path | str) -> tuple[str, Floats]:
    header, *rows = (line for line in Path(path).read_bytes().splitlines() if line and line[:1] != b"#")
    return header.decode(), np.loadtxt(rows, delimiter=",", ndmin=2, comments=None)


def _read_output(paths: Sequence[Path | str], draws: int | None = None) -> StanOutput:
    headers, tables = zip(*map(_read_table, paths), strict=True)
    if draws is not None and any(len(table) != draws for table in tables):
        raise OSError("its output is incomplete, so the temporary folder may be full")
    values = np.stack(tables)
    columns = {name: v.extract_reshape(values) for name, v in stanio.parse_header(headers[0]).items()}
    return StanOutput(
        {name: array for name, array in columns.items() if not name.endswith("__")},
        {_ARVIZ_NAMES[name]: array for name, array in columns.items() if name in _ARVIZ_NAMES},
    )
