site_name: stancens
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            docstring_options: { warnings: false }
markdown_extensions: [tables, fenced_code]
nav:
  - index.md
  - installation.md
  - Tutorials:
      - example-quickstart.md
      - example-survival.md
      - example-trial.md
      - example-competing-risks.md
      - example-laboratory.md
      - regression.md
      - hiv-viral-load.md
      - example-nonmem.md
      - comparison.md
      - coming-from.md
  - Models:
      - outcomes.md
      - likelihoods.md
      - hazard-models.md
      - multi-state.md
      - priors.md
      - terms.md
      - neural-networks.md
      - quantile-regression.md
      - ode-models.md
      - ode-dosing.md
  - Fits:
      - fitting.md
      - predictions.md
      - checking.md
      - ode-fitting.md
      - ode-diagnostics.md
      - ode-forecasts.md
      - saving.md
      - many-fits.md
      - stan-program.md
  - Reference:
      - api.md
      - benchmarks.md
      - calibration.md
      - limits.md
      - architecture.md
