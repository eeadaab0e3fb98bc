"""The kernel package's errors."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, if any, the cause and the fix."""


class ProbeError(InputError):
    """A background that does not show a working probe in the air."""
