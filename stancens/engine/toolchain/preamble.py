"""The preprocessor lines that come before a model's C++."""

import re
from pathlib import Path

# Stan Math gives each function a header named after it. Leaving out these, which are slow to parse
# and which regressions do not call, saves a fifth of a compile.
_RARE = re.compile(
    r"bessel|lambert|owens|von_mises|skew_|wiener|hcubature|integrate_1d"
    r"|(?<![a-z])(ode|dae)(?![a-z])|cvodes|idas|kinsol|algebra|solve_(newton|powell)|map_rect"
    r"|fft|complex_schur|eigen(values|vectors|decompose)|svd|singular_values|matrix_exp"
    r"|gp_|hmm_|wishart|gaussian_dlm|generalized_inverse|pareto|rayleigh|frechet|exp_mod"
    r"|neg_binomial|beta_binomial|ordered_(logistic|probit)|categorical|multinomial|multi_student"
)

# With tuning.py's flags, Eigen's memory is aligned to 16 bytes only. So wide loads and stores must
# not assume more. Nor may Eigen split its loops at wider boundaries: rounding would then depend on
# addresses, and a seed would no longer fix the draws.
_WIDE_MOVES = "".join(
    f"#define _mm{bits}_{move}_{kind} _mm{bits}_{move}u_{kind}\n"
    for bits in (256, 512)
    for move in ("load", "store")
    for kind in ("pd", "ps", f"si{bits}")
)
_ALIGNMENT = f"""#ifdef Eigen
#include <string>
#include <Eigen/src/Core/util/Macros.h>
#include <Eigen/src/Core/util/ConfigureVectorization.h>
#include <Eigen/src/Core/util/Constants.h>
#define Aligned32 Aligned16
#define Aligned64 Aligned16
{_WIDE_MOVES}#endif
"""

FULL = _ALIGNMENT + "#include <stan/model/model_header.hpp>\n"


def preamble_for(cpp: str, home: Path) -> str:
    """The preamble for a model's C++, with the CmdStan in `home`: without rare headers if it calls none."""
    if any(map(_RARE.search, set(re.findall(r"stan::math::(\w+)", cpp)))):
        return FULL
    math = home / "stan/lib/stan_math/stan/math"
    headers = (
        header
        for mode in ("prim", "rev")
        for kind in ("fun", "functor", "prob")
        for header in sorted((math / mode / kind).glob("*.hpp"))
        if _RARE.search(header.stem)
    )
    guards = (re.search(r"#ifndef (\w+)", header.read_text(encoding="latin-1")) for header in headers)
    return "".join(f"#define {guard[1]}\n" for guard in guards if guard) + FULL
