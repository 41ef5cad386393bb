"""The containers that functions take and return. Variable counts are a boolean `mask`, never a sentinel."""
