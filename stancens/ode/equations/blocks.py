"""The parts of an ODE program that are the same whatever the equations.

A line that ends in `// doses`, `// groups`, `// pairs` or `// unpooled` is for models that have those. Stan
compiles these blocks sixteen times over and a function twice, so the work is in functions.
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

HIERARCHY = Fragment(
    data="""
    // Each unit has a value theta of every estimated parameter, and eta is that value unconstrained.
    int<lower=1> n_units, n_parameters;
    array[n_parameters, 3] real bounds;
    // The population's vector holds coefficients, which give the mean of eta, and then log sds.
    int<lower=0> n_population, n_coefficients, n_random, n_varying, n_priors;
    array[n_units, n_coefficients] real covariates;
    array[n_coefficients] int owner;  // the parameter that each coefficient belongs to
    array[n_varying] int varying;  // the parameters that differ between units
    array[n_parameters] real offset_eta;  // added to the mean of eta
    array[n_varying - n_random] real unpooled_scale;  // unpooled
    // It ends with a partial correlation for each pair of correlated effects.  // pairs
    int<lower=0> n_pairs;  // pairs
    array[n_pairs, 2] int pair;  // pairs
    array[n_pairs] real pair_shape;  // pairs
    int<lower=0> n_groups, n_grouped;  // groups
    array[n_grouped] int grouped;  // groups
    array[n_units] int group;  // groups
    array[n_priors - n_varying + n_random, n_population] real prior_map;  // picks what each prior is about
    array[n_priors] row_vector[4] prior;
    array[n_priors, 3] real prior_bounds;
    // The sampler's coordinates, from a pilot fit. They change its speed, never the posterior.
    array[n_population] real centre;
    array[n_population, n_population] real factor;
    int<lower=0, upper=1> whitened;
    array[whitened * n_units, n_parameters, n_parameters] real unit_H;
    array[whitened * n_units, n_parameters] real unit_h;
    array[whitened * n_varying, n_varying] vector[n_units] unit_precision;
    array[whitened * n_units, n_parameters, n_parameters] real group_H;  // groups
    array[whitened * n_units, n_parameters] real group_h;  // groups
    array[whitened * n_grouped, n_grouped] vector[n_groups] group_precision;  // groups
    """,
    transformed_data="""
    array[0] int alone;
    array[n_varying - n_random] int unpooled = tail(varying, n_varying - n_random);  // unpooled
    """,
    parameters="""
    array[n_population] real population_z;
    array[n_groups, n_grouped] real group_z;  // groups
    array[n_units, n_varying] real unit_z;
    """,
    transformed_parameters="""
    array[n_population] real population = add_scaled(centre, 1.0, times_vector(factor, population_z));
    array[n_units, n_parameters] real unit_eta = unit_means(population, covariates, owner, offset_eta);
    matrix[n_grouped, n_grouped] group_root  // groups
    = diagonal_root(population, n_coefficients + n_random, n_grouped, n_grouped);  // groups
    vector[n_grouped * n_groups] group_effect = effects_jacobian(  // groups
      group_z, group_root, unit_eta, grouped, group, group_H, group_h, group_precision  // groups
    );  // groups
    unit_eta = with_effects(unit_eta, group_effect, grouped, group);  // groups
    matrix[n_varying, n_varying] unit_root = diagonal_root(population, n_coefficients, n_random, n_varying);
    unit_root = with_unpooled(unit_root, unpooled_scale);  // unpooled
    unit_root = with_correlations(unit_root, population, pair);  // pairs
    vector[n_varying * n_units] unit_effect
    = effects_jacobian(unit_z, unit_root, unit_eta, varying, alone, unit_H, unit_h, unit_precision);
    unit_eta = with_effects(unit_eta, unit_effect, varying, alone);
    """,
    model="""
    target += log_priors(times_vector(prior_map, population), prior_bounds, prior);
    target += unpooled_log_priors(unit_eta, unpooled, prior_bounds, prior);  // unpooled
    target += correlations_log_prior(population, pair_shape);  // pairs
    group_effect ~ correlated_normal(group_root, n_grouped, n_groups);  // groups
    unit_effect ~ correlated_normal(unit_root, n_random, n_units);
    """,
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
        array[n_units, {len(system.constants)}] real constants;
        // Doses and switches by unit: the time, the amount added at once, the change in rate.  // doses
        int<lower=0> n_events;  // doses
        array[n_units + 1] int first_event;  // doses
        array[n_events, 3] real events;  // doses
        array[n_events] int event_state;  // doses
        array[{len(system.initial)}] int positive;
        array[4] real solver;
        array[3] int<lower=0, upper=1> keep;  // whether to write log_lik, family and quantity
        """,
        model=f"""
        target += reduce_sum_static(
          units_log_lik, unit_eta, units_per_task, {_ROWS}
        );
        """,
        generated_quantities=f"""
        array[keep[1] * {outcomes} * n_rows] real log_lik;  // outcomes end to end, in the user's order
        array[keep[2] * {outcomes}, n_rows, {width}] real family;
        array[keep[3] * n_rows, {quantities}] real quantity;
        (log_lik, family, quantity) = row_outputs(
          unit_eta, keep, {{{width}, {quantities}}}, position, {_ROWS}
        );
        """,
    )
