"""The SDK's errors."""


class FlimcartError(Exception):
    """Base of the SDK's errors. The message is one line that names the cause and the fix."""
