"""What a job would cost an accelerator, counted on a machine that has none. Counts are not times."""
