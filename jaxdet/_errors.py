"""The base of the errors that are no fault of jaxdet's."""


class UserError(Exception):
    """A mistake in flags, files or the installation. The command line shows its message as one line."""
