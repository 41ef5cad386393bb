"""Instance masks on the device: their overlaps, and their values at points."""
