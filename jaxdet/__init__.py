"""Differentiable object-detection losses and matching in JAX.

The public names are listed in `jaxdet._api`. They load on first use, so that the command line starts without JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxdet._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "typing":
            return import_module("jaxdet.typing")
        api = import_module("jaxdet._parts")  # The detectors import these, and so cannot be loaded first.
        if name.startswith("_") or name not in vars(api):
            api = import_module("jaxdet._api")
        if name != "__all__" and name not in getattr(api, "__all__", [name]):
            raise AttributeError(f"module 'jaxdet' has no attribute {name!r}")
        globals()[name] = getattr(api, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
