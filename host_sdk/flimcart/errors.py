"""The SDK's errors."""

from collections.abc import Mapping, Sequence

from flimcart_protocol.codes import Step

_IN_PYTHON = {
    Step.STOP: "call stop_scan() first",
    Step.CAPTURE_BACKGROUND: "call capture_background()",
    Step.PROBE_MOVED: "call probe_moved()",
    Step.RESET_FAULT: "call reset_fault()",
    Step.WAIT_CONNECTED: "call wait_connected()",
}


class FlimcartError(Exception):
    """Base of the SDK's errors. The message is one line that names the cause and the fix.

    Where the fix is to command the cart, the message words it as Python. `problem` is the rest of the
    message, and `steps` those commands, so that a program can name its own buttons with `worded`.
    """

    _SENTENCE = "{problem}: {steps}"

    def __init__(self, problem: str = "", steps: Sequence[Step] = ()) -> None:
        self.problem = problem
        self.steps = tuple(steps)
        super().__init__(self.worded(_IN_PYTHON))

    def worded(self, words: Mapping[Step, str]) -> str:
        """The message, with each step in the caller's own words, such as "press b".

        A step that `words` lacks is given by its name, such as "reset fault".
        """
        if not self.steps:
            return self.problem
        steps = " and ".join(words.get(step, step.replace("_", " ")) for step in self.steps)
        return self._SENTENCE.format(problem=self.problem, steps=steps)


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

    _SENTENCE = "{problem}, then {steps}"


class RecordingError(FlimcartError):
    """A recording cannot be written or read."""


class Refused(FlimcartError):
    """The cart did not carry out a command. `code` is one of those in docs/protocol.md."""

    def __init__(self, code: str, message: str, steps: Sequence[Step] = ()) -> None:
        super().__init__(message, steps)
        self.code = code


class CartFault(FlimcartError):
    """The cart latched a fault and turned its lasers off. `cause` is one of those in docs/safety.md."""

    _SENTENCE = "{problem} Then {steps}."

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"cart fault ({cause}): {detail}", [Step.RESET_FAULT])
        self.cause = cause
