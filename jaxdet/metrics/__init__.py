"""Average precision. It runs on the host, in float64, by each protocol's own rules."""
