"""Errors of training."""


class TrainingError(Exception):
    """A run cannot start or go on. The message is one line that says what to change."""
