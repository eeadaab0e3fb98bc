"""The SDK's errors."""


class FlimcartError(Exception):
    """Base of the SDK's errors. The message is one line that names the cause and the fix."""


class CartAbsent(FlimcartError):
    """Nothing answers at that address."""


class CartBusy(FlimcartError):
    """Another program holds the port or controls the cart."""


class AccessDenied(FlimcartError):
    """The operating system does not let this user open the cart."""


class NoLibusb(FlimcartError):
    """The bulk interface needs the libusb library, which is not installed."""


class SeveralCarts(FlimcartError):
    """More than one cart is plugged in, and the caller named none."""


class VersionMismatch(FlimcartError):
    """The cart and the SDK speak different versions of the protocol."""


class LinkLost(FlimcartError):
    """The cart stopped answering. Its lasers go off by themselves."""


class RecordingError(FlimcartError):
    """A recording cannot be written or read."""


class Refused(FlimcartError):
    """The cart did not carry out a command. `code` is one of those in docs/protocol.md."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class CartFault(FlimcartError):
    """The cart latched a fault and turned its lasers off. `cause` is one of those in docs/safety.md."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"cart fault ({cause}): {detail} Then call reset_fault().")
        self.cause = cause
