"""The blocks that hold the rows and their likelihood, which are the same whatever the equations.

A line that ends in `// doses` or `// varying` is for models that have those.
Stan compiles these blocks sixteen times over and a function twice, so the work is in functions.
"""

from ...codegen.program import Fragment
from .functions import family_width
from .system import System

NO_SOLVER = Fragment(
    functions="""
    // Every state is in closed form, so there is nothing to solve.
    array[,] real unit_states(
      array[] real theta, data array[] real constants, data real t0, data array[] real times,
      array[] int positive, data array[] real solver
    ) {
      array[size(times), 0] real x;
      return x;
    }
    """,
    library_file="ode_glue",
)

_ROWS = """bounds, constants, t0, first_row, time, code, y, y_upper,
    first_event, events, event_state,  // doses
    positive, solver"""


def rows(system: System) -> Fragment:
    outcomes, width, quantities = len(system.outcomes), family_width(system), len(system.quantities)
    return Fragment(
        data=f"""
        // Rows, sorted by unit and time. Unit u has those from first_row[u] to first_row[u + 1] - 1.
        int<lower=1> n_rows, units_per_task;
        array[n_units + 1] int first_row;
        array[n_rows] int position;  // in the user's data
        real t0;
        array[n_rows] real time;
        array[{outcomes}, n_rows] int code;  // 0 exact, -1 left- and 1 right-censored, 2 missing, 3 interval
        array[{outcomes}, n_rows] real y, y_upper;
        int<lower=0> n_constants;  // varying
        array[n_units, {"n_constants" if system.varying else len(system.constants)}] real constants;
        // Doses and switches by unit: time, amount, duration, rate, interval, steady state, reset.  // doses
        int<lower=0> n_events;  // doses
        array[n_units + 1] int first_event;  // doses
        array[n_events, 7] real events;  // doses
        array[n_events] int event_state;  // doses
        array[{len(system.initial)}] int positive;
        array[4] real solver;
        array[3] int<lower=0> keep;  // whether to write log_lik, how many of family, and whether quantity
        """,
        model=f"""
        target += reduce_sum_static(
          units_log_lik, unit_eta, units_per_task, {_ROWS}
        );
        """,
        generated_quantities=f"""
        array[keep[1] * {outcomes} * n_rows] real log_lik;  // outcomes end to end, in the user's order
        array[{outcomes}, n_rows, keep[2]] real family;
        array[keep[3] * n_rows, {quantities}] real quantity;
        (log_lik, family, quantity) = row_outputs(
          unit_eta, keep, {{{width}, {quantities}}}, position, {_ROWS}
        );
        """,
    )
