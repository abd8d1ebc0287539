import warnings


def pytest_configure(config):
    # ArviZ 0.23 rewrites one file on its first import each day, and fails if two workers do so at once.
    if not hasattr(config, "workerinput") and config.getoption("numprocesses", None):
        with warnings.catch_warnings(action="ignore"):
            import arviz  # noqa: F401
