"""jaxdet beside its peers. Run `python -m experiments.benchmarks --help`."""
