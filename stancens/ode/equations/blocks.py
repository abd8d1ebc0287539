"""The parts of an ODE program that are the same whatever the equations."""

from ...codegen.program import Fragment
from .functions import family_width
from .system import System

# Stan compiles the blocks below sixteen times over and a function twice, so the work is in functions.
NO_SOLVER = Fragment(
    functions="""
    // Every state is in closed form, so there is nothing to solve.
    array[,] real unit_states(
      array[] real theta, data array[] real constants, data real t0, data array[] real times,
      data array[,] real events, array[] int event_state, array[] int positive, data array[] real solver
    ) {
      array[size(times), 0] real x;
      return x;
    }
    """
)

HIERARCHY = Fragment(
    data="""
    int<lower=1> n_units;
    // Each unit has a value theta of every estimated parameter, and eta is that value unconstrained.
    int<lower=1> n_parameters;
    array[n_parameters, 3] real bounds;
    // The population's parameters: coefficients, which give the mean of eta; log sds between units;
    // log sds between groups; and atanh of partial correlations.
    int<lower=0> n_population;
    int<lower=0> n_coefficients;
    array[n_units, n_coefficients] real X;
    array[n_coefficients] int owner;  // the parameter that each coefficient belongs to
    // The parameters that vary between units: first the random, then the unpooled.
    int<lower=0> n_varying;
    int<lower=0> n_unpooled;
    array[n_varying] int varying;
    array[n_unpooled, 2] real unpooled;  // a guess and a scale
    int<lower=0> n_pairs;  // of correlated random effects
    array[n_pairs, 2] int pair;
    array[n_pairs] real pair_shape;
    // The parameters that vary between groups of units.
    int<lower=0> n_groups;
    int<lower=0> n_grouped;
    array[n_grouped] int grouped;
    array[n_groups ? n_units : 0] int group;
    // Priors of coefficients, sds and unpooled parameters. prior_map picks what each is about.
    array[n_population - n_pairs, n_population] real prior_map;
    array[n_population - n_pairs + n_unpooled] row_vector[4] prior;
    array[n_population - n_pairs + n_unpooled, 3] real prior_bounds;
    // The sampler's coordinates. They change its speed, never the posterior.
    int<lower=0, upper=2> form;  // 0 whitened, 1 non-centred, 2 centred
    array[form ? 0 : n_units, n_parameters, n_parameters] real H;  // a unit's log-likelihood is
    array[form ? 0 : n_units, n_parameters] real h;  // roughly h' eta - eta' H eta / 2
    array[n_population] real centre;
    array[n_population, n_population] real factor;
    """,
    transformed_data="array[n_unpooled] int unpooled_at = varying[n_varying - n_unpooled + 1:n_varying];",
    parameters="""
    array[n_population] real population_z;
    array[n_groups, n_grouped] real group_z;
    array[n_units, n_varying] real unit_z;
    """,
    transformed_parameters="""
    array[n_population] real population = add_scaled(centre, 1.0, times_vector(factor, population_z));
    array[n_units, n_parameters] real eta;
    array[n_groups, n_parameters] real group_effect;
    real log_density_z;
    (eta, group_effect, log_density_z) = hierarchy(
      population, group_z, unit_z, n_parameters, X, owner, varying, unpooled, pair, grouped, group, H, h, form
    );
    """,
    model="""
    target += log_density_z;
    target += log_priors(population, eta, unpooled_at, prior_map, prior_bounds, prior, pair_shape);
    """,
)


def rows(system: System) -> Fragment:
    outcomes, width = len(system.outcomes), family_width(system)
    return Fragment(
        data=f"""
        // Rows, sorted by unit and time. Unit u has those from first_row[u] to first_row[u + 1] - 1.
        int<lower=1> n_rows;
        array[n_units + 1] int first_row;
        array[n_rows] int position;  // in the user's data
        real t0;
        array[n_rows] real time;
        array[{outcomes}, n_rows] int code;
        array[{outcomes}, n_rows] real y;
        array[{outcomes}, n_rows] real y_upper;
        array[n_units, {len(system.constants)}] real constants;
        // Doses and switches, by unit: the time, the amount added at once, the change in infusion rate.
        int<lower=0> n_events;
        array[n_units + 1] int first_event;
        array[n_events, 3] real events;
        array[n_events] int event_state;  // 0 for a switch
        array[{len(system.initial)}] int positive;
        array[4] real solver;
        int<lower=1> units_per_task;
        int<lower=0, upper=1> keep_log_lik;
        int<lower=0, upper=1> keep_family;
        int<lower=0, upper=1> keep_quantities;
        """,
        model="""
        target += reduce_sum_static(
          units_log_lik, eta, units_per_task, bounds, constants, t0, first_row, time, code, y, y_upper,
          first_event, events, event_state, positive, solver
        );
        """,
        generated_quantities=f"""
        vector[keep_log_lik * size(code) * n_rows] log_lik;  // outcomes end to end, in the user's order
        array[keep_family * size(code), n_rows, {width}] real family;
        array[keep_quantities * n_rows, {len(system.quantities)}] real quantity;
        for (u in 1:(keep_log_lik || keep_family || keep_quantities) * n_units) {{
          int first = first_row[u];
          int last = first_row[u + 1] - 1;
          array[n_parameters] real theta = natural_values(eta[u], bounds);
          array[last - first + 1, size(positive)] real x = unit_states(
            theta, constants[u], t0, time[first:last], events[first_event[u]:first_event[u + 1] - 1],
            event_state[first_event[u]:first_event[u + 1] - 1], positive, solver
          );
          for (n in first:last) {{
            array[size(positive)] real states = x[n - first + 1];
            for (s in 1:size(states)) {{  // a state held as a logarithm stops at exp(230)
              if (!(abs(states[s]) < (positive[s] ? exp(229) : positive_infinity()))) {{
                reject("A state has grown without limit.");
              }}
            }}
            for (o in 1:size(code)) {{
              array[{width}] real p = family_parameters(o, time[n], states, theta, constants[u]);
              if (keep_family) {{
                family[o, position[n]] = p;
              }}
              if (keep_log_lik) {{
                log_lik[(o - 1) * n_rows + position[n]] = outcome_log_lik(
                  o, code[o, n], y[o, n], y_upper[o, n], p
                );
              }}
            }}
            if (keep_quantities) {{
              quantity[position[n]] = append_array(
                states, derived_quantities(time[n], states, theta, constants[u])
              );
            }}
          }}
        }}
        """,
    )
