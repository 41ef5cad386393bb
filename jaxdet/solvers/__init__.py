"""Assignment on a bare cost matrix."""
