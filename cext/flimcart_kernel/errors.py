"""The kernel package's one error type."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, if there is one, the cause and the fix."""
