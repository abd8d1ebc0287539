"""Training the networks of `mlp(...)` terms, before their linear expansion is sampled."""
