"""What is commonly said of detectors, measured. Run `python -m experiments.studies.NAME --help`."""
