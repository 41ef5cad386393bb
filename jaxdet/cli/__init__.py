"""The `jaxdet` command."""
