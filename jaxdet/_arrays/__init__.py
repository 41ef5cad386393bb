"""Array plumbing that knows nothing of detection: signatures, batching, loops and arithmetic."""
