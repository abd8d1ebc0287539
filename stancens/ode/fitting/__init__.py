"""From an ODE model's target to a posterior."""
