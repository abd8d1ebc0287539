"""One Stan program with one data set, and CmdStan's methods on them, in arrays."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import stanio
from tqdm.auto import tqdm

from ..arrays import Floats
from .options import FitOptions
from .process import SupervisedModel, cleared_if_python_dies
from .scratch import temporary_folder
from .toolchain import compile_program

Values = Mapping[str, Any]
_DIGITS = 12
_QUICKLY_READ = 15  # the most digits that a double holds exactly, and so can be parsed without big integers
_ITERATION = re.compile(rb"Iteration: +(?!1 )\d")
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

    def __init__(self, executable: Path, data: Values, folder: Path, options: FitOptions) -> None:
        self.options = options
        self._model = SupervisedModel(executable, folder)
        self._folder = folder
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
        refresh = min(max(1, iterations // 50), 100)
        settings |= {"chains": options.chains, "parallel_chains": min(options.chains, options.cores)}
        settings |= {"iter_warmup": warmup, "iter_sampling": options.draws, "refresh": refresh}
        with tqdm(
            desc=label, total=options.chains * iterations, leave=False, disable=not options.progress
        ) as bar:

            def on_output(lines: bytes) -> None:
                bar.update(min(refresh * len(_ITERATION.findall(lines)), bar.total - bar.n))

            def sample(**common: Any) -> list[str]:
                return self._model.sample(show_progress=False, **common, **settings).csv_files

            output = self._run(sample, threads, stream, on_output if options.progress else None)
        if output.stats["lp"].shape != (options.chains, options.draws):
            raise OSError("its output is incomplete, so the temporary folder may be full")
        return output

    def optimize(self, inits: Values, **settings: Any) -> StanOutput:
        """The best point that the optimiser reached, converged or not, as one draw."""
        settings |= {"inits": self._write("start.json", inits), "require_converged": False}
        threads = self.options.threads_per_chain or 1
        return self._run(lambda **common: [self._model.optimize(**common, **settings).csv_file], threads)

    def pathfinder(self, inits: Sequence[Values], draws: int, **settings: Any) -> StanOutput:
        """Unweighted draws from a path for each of `inits`, with the statistics `lp` and `lp_approx`."""
        settings |= {"inits": self._write_inits(inits, len(inits)), "psis_resample": False}
        settings |= {"num_paths": len(inits), "num_single_draws": draws}
        threads = self.options.cores
        output = self._run(lambda **common: [self._model.pathfinder(**common, **settings).csv_file], threads)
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
        rows = orjson.dumps(
            np.ascontiguousarray(table), option=orjson.OPT_SERIALIZE_NUMPY
        )  # ten times savetxt's speed
        given.write_bytes(b"%b\n%b\n" % (",".join(header).encode(), rows[2:-2].replace(b"],[", b"\n")))
        self._command("generate_quantities", f"fitted_params={given}", output=output, digits=_QUICKLY_READ)
        generated = _read_output([output]).variables
        return StanOutput({name: a.reshape(*shape, *a.shape[2:]) for name, a in generated.items()}, {})

    def log_density(self, unconstrained: Floats) -> tuple[Floats, Floats]:
        """Stan's log density, with its Jacobian, and its gradient at each row of `unconstrained`."""
        points, output = self._write("points.json", {"params_r": unconstrained}), self._folder / "density.csv"
        self._command("log_prob", f"unconstrained_params={points}", output=output)
        table = _read_table(output)[1]
        return table[:, 0], table[:, 1:]

    def _command(self, *method: str, output: Path, digits: int = 17) -> None:
        # cmdstanpy takes these two methods' input only from its own fits, or one point at a time.
        arguments = [*method, "data", f"file={self._data}", "output", f"file={output}", f"sig_figs={digits}"]
        command = [self._model.exe_file, *arguments, "random", f"seed={self._seed(0)}"]
        run = partial(subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        self._model.supervise(run, self.options.threads_per_chain or 1)

    def _seed(self, stream: int) -> int:
        return int(np.random.SeedSequence([self.options.seed, stream]).generate_state(1)[0] >> 1)

    def _write(self, name: str, values: Values) -> str:
        write_json(self._folder / name, values)
        return str(self._folder / name)

    def _write_inits(self, inits: Values | Sequence[Values], chains: int) -> str:
        """Given values and not files, cmdstanpy would write to a folder that it makes only once."""
        each = [inits] * chains if isinstance(inits, Mapping) else inits
        for chain, values in enumerate(each, 1):
            self._write(f"inits_{chain}.json", values)
        return self._write("inits.json", each[0])

    def _run(
        self,
        method: Callable[..., Sequence[str]],
        threads: int,
        stream: int = 0,
        on_output: Callable[[bytes], None] | None = None,
    ) -> StanOutput:
        """Read the files that `method` names, given the arguments common to cmdstanpy's methods."""
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as output:
            call = partial(
                method, data=self._data, output_dir=output, seed=self._seed(stream), sig_figs=_DIGITS
            )
            return _read_output(self._model.supervise(call, min(threads, self.options.cores), on_output))


def write_json(path: Path, values: Values) -> None:
    """Data or starting values, as CmdStan reads them. They must be finite."""
    plain = {
        key: np.ascontiguousarray(v) if np.ndim(v) else np.asarray(v).item() for key, v in values.items()
    }
    path.write_bytes(orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY))


@contextmanager
def open_runner(code: str, data: Values, options: FitOptions, optimize: bool = True) -> Iterator[Runner]:
    """Compile `code` if it is not cached, and keep the run's files until the end. Data must be finite."""
    executable = compile_program(
        code, threads=(options.threads_per_chain or 1) > 1, optimize=optimize, progress=options.progress
    )
    with temporary_folder() as folder, cleared_if_python_dies(folder):
        yield Runner(executable, data, folder, options)


def _read_table(path: Path | str) -> tuple[str, Floats]:
    header, *rows = (line for line in Path(path).read_bytes().splitlines() if line and line[:1] != b"#")
    return header.decode(), np.loadtxt(rows, delimiter=",", ndmin=2, comments=None)


def _read_output(paths: Sequence[Path | str]) -> StanOutput:
    headers, tables = zip(*map(_read_table, paths), strict=True)
    values = np.stack(tables)
    columns = {name: v.extract_reshape(values) for name, v in stanio.parse_header(headers[0]).items()}
    return StanOutput(
        {name: array for name, array in columns.items() if not name.endswith("__")},
        {_ARVIZ_NAMES[name]: array for name, array in columns.items() if name in _ARVIZ_NAMES},
    )
