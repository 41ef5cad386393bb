"""Scripts that use jaxdet through its public API."""
