"""Stan functions that follow in the same way from every error distribution's density and tails.

`stanc --O1` inlines any function defined above its caller, and pastes in the arguments as written.
So a vector is bound to a local name before a loop reads it. It is read as `sum(x[n:n])`, because
`x[n]` in a loop would force it, and all that it came from, into Stan's slower memory layout.
"""

from ..codegen.program import Fragment, library
from ..codegen.rows import call
from .error import NARROW, ErrorDistribution

_ENDS = {"cdf": [""], "sf": [""], "interval": ["_lower", "_upper"]}
_FROM_BULK_CDF = {"cdf": "cdf", "sf": "1 - cdf", "interval": "cdf_upper - cdf_lower"}
# The whole-vector CDFs are right to about 1e-15, which is too little for a difference over less than this.
_LEAST_BULK_WIDTH = 1e-4


def error_functions(error: ErrorDistribution) -> list[Fragment]:
    """Its own file, with its `log_interval`, its sums row by row, and any sum that the file lacks."""
    e = error.name
    declared, passed = (f", real {error.shape}", f", {error.shape}") if error.shape else ("", "")
    written = library(e).functions
    parts = [_loop(e, kind, declared, passed) for kind in _ENDS]
    parts += [_bulk_sum(e, kind, declared, passed) for kind in _ENDS if f"{e}_sum_log_{kind}(" not in written]
    derived = Fragment("\n".join([*parts, _interval(e, declared, passed)]), library_file=f"{e}_sums")
    # stanc inlines only what is defined above the caller. This order has it inline the vector arithmetic,
    # which makes that faster, but not the long scalar functions, which would only slow the compile.
    return [*map(library, error.needs), derived, library(e)]


def _each(kind: str, template: str, separator: str = ", ") -> str:
    """The template once for each end of that kind of row, with the end's suffix in place of `@`."""
    return separator.join(template.replace("@", end) for end in _ENDS[kind])


def _lines(kind: str, template: str) -> str:
    return _each(kind, template, "\n")


def _loop(e: str, kind: str, declared: str, passed: str) -> str:
    return f"""
        // Row by row, for far tails. Slices of x, unlike its elements, keep Stan's faster memory layout.
        real {e}_loop_log_{kind}({_each(kind, "vector z@")}, data vector weight{declared}) {{
          {_lines(kind, "vector[rows(weight)] x@ = z@;")}
          real total = 0;
          for (n in 1:rows(weight)) {{
            if (weight[n] > 0) {{
              {_lines(kind, "real row@ = sum(x@[n:n]);")}
              total += weight[n] * {call(f"{e}_log_{kind}", _each(kind, "row@") + passed)};
            }}
          }}
          return total;
        }}"""


def _bulk_sum(e: str, kind: str, declared: str, passed: str) -> str:
    inside = "row > edges[1] && row < edges[2]"
    if kind == "interval":
        inside = (
            f"row_lower > edges[1] && row_upper < edges[2] && row_upper - row_lower > {_LEAST_BULK_WIDTH}"
        )
    return f"""
        // A weighted sum for the model block: rows in the tails one by one, the bulk as one vector.
        real {e}_sum_log_{kind}({_each(kind, "vector z@")}, data vector weight{declared}) {{
          {_lines(kind, "vector[rows(weight)] x@ = z@;")}
          array[2] real edges = {e}_bulk({passed.removeprefix(", ")});
          array[rows(weight)] int bulk;
          int count = 0;
          real total = 0;
          for (n in 1:rows(weight)) {{
            {_lines(kind, "real row@ = sum(x@[n:n]);")}  // unlike an element, a slice keeps the faster layout
            if ({inside}) {{
              count += 1;
              bulk[count] = n;
            }} else if (weight[n] > 0) {{
              total += weight[n] * {call(f"{e}_log_{kind}", _each(kind, "row@") + passed)};
            }}
          }}
          if (count > 0) {{
            {_lines(kind, "vector[count] inside@ = x@[bulk[1:count]];")}
            {_lines(kind, f"vector[count] cdf@ = {e}_bulk_mass(inside@{passed});")}
            total += dot_product(weight[bulk[1:count]], log({_FROM_BULK_CDF[kind]}));
          }}
          return total;
        }}"""


def _interval(e: str, declared: str, passed: str) -> str:
    return f"""
        // log P(z_lower < e <= z_upper), as a difference within the nearer tail.
        real {e}_log_interval(real z_lower, real z_upper{declared}) {{
          real outer = {call(f"{e}_log_cdf", "z_upper" + passed)};
          real inner;
          real result;
          if (outer < -log2()) {{
            inner = {call(f"{e}_log_cdf", "z_lower" + passed)};
          }} else {{
            outer = {e}_log_sf(z_lower{passed});
            inner = {e}_log_sf(z_upper{passed});
          }}
          if (outer - inner < {NARROW}) {{
            // The difference would lose digits: integrate the density by Gauss's three-point rule.
            real width = z_upper - z_lower;
            real middle = z_lower + width / 2;
            real centre = {e}_log_pdf(middle{passed});
            real sides = exp({e}_log_pdf(middle - sqrt(0.15) * width{passed}) - centre)
            + exp({e}_log_pdf(middle + sqrt(0.15) * width{passed}) - centre);
            result = centre + log(width * (8 + 5 * sides) / 18);
          }} else {{
            result = log_diff_exp(outer, inner);
          }}
          return result;
        }}"""
