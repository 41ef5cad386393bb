"""The contract that every function in jaxdet keeps, as checks that you can run on your own."""

from jaxdet.testing.contract import CHECKS, check_contract, check_loss, check_matcher
from jaxdet.testing.scene import Scene
from jaxdet.testing.subject import Subject

__all__ = ["CHECKS", "Scene", "Subject", "check_contract", "check_loss", "check_matcher"]
