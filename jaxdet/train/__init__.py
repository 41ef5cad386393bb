"""The machinery of `jaxdet train`. It is provisional: run folders keep their format, but this code may change."""

from jaxdet._extras import needs_extra

with needs_extra("train"):
    import equinox  # noqa: F401
