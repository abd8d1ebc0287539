"""From the user's equations to a checked Stan program."""
