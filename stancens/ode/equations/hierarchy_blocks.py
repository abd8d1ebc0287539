"""The blocks that take the sampler's parameters to each unit's values, with their priors.

A line that ends in `// groups`, `// pairs` or `// unpooled` is for models that have those.
"""

from ...codegen.program import Fragment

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
    array[n_units, n_parameters] real offset_eta;  // added to the mean of eta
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
