"""The viewer's commands to the cart. They run on other threads, so that the picture stays live."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from flimcart.client.cart import Cart
from flimcart.errors import LinkLost
from flimcart_protocol.messages import Context
from flimcart_tools.theatre.viewer.case_files import CaseFiles
from flimcart_tools.theatre.viewer.keys import Action, KeyMap

WAVEFORMS_EVERY = 12
CONTEXTS: tuple[Context, ...] = ("cavity", "surface", "specimen")


class CartCommands:
    """`say` gets each one's outcome, on any thread. A stop waits for no start, and for no disk."""

    def __init__(self, cart: Cart, files: CaseFiles, keys: KeyMap, say: Callable[[str], None]) -> None:
        self.context = CONTEXTS[0]  # of the next scan
        self._cart = cart
        self._files = files
        self._keys = keys
        self._say = say
        self._commander = ThreadPoolExecutor(1)
        self._stopper = ThreadPoolExecutor(1)  # waits for stops, which have been sent already
        self._clerk = ThreadPoolExecutor(1)  # does what fires no laser
        self._running: Future[str] | None = None
        self._closing = False
        self._ask_for_waveforms()

    def close(self) -> None:
        self._closing = True
        try:
            self._cart.close()  # which ends any command still waiting
        finally:
            for worker in (self._commander, self._stopper, self._clerk):
                worker.shutdown(cancel_futures=True)

    @property
    def may_emit(self) -> bool:
        """Whether the lasers are on, or a command that could light them is under way."""
        return self._busy or self._cart.status.emitting

    def new_case(self, *, has_maps: bool) -> None:
        def begin() -> str:
            had_a_scan = has_maps or self._cart.status.scan is not None
            self._cart.new_case()
            return f"New case. Take a background. {self._files.begin_case(had_a_scan=had_a_scan)}".strip()

        self._command(begin)

    def background(self) -> None:
        def capture() -> str:
            self._cart.capture_background()
            return "Background taken."

        self._command(capture)

    def dye_check(self) -> None:
        def check() -> str:
            result = self._cart.check()
            return f"Check {'passed' if result.passed else 'FAILED'}: {result.summary}."

        self._command(check)

    def start_scan(self, *, resume: bool = False) -> None:
        def start() -> str:
            scan = self._cart.start_scan(self.context, resume=resume, site=self._files.site)
            return f"Scan {scan.resumes} resumed." if scan.resumes else f"Scan {scan.number} started."

        self._command(start)

    def stop(self) -> None:
        wait_for_end = self._cart.request_stop()

        def wait() -> str:
            wait_for_end()
            return "Stopped."

        self._submit(wait, self._stopper)

    def start_or_stop(self) -> None:
        if self.may_emit:
            self.stop()
        else:
            self.start_scan()

    def probe_moved(self) -> None:
        def tell() -> str:
            self._cart.probe_moved()
            return f"The UV dose starts afresh. To resume the scan, {self._keys.press(Action.RESUME_SCAN)}."

        self._command(tell)

    def reset_fault(self) -> None:
        def reset() -> str:
            self._cart.reset_fault()
            return "Ready."

        self._command(reset)

    def reconnected(self) -> None:
        def resume() -> str:
            self._ask_for_waveforms()
            if self._cart.status.background:
                return "Reconnected."
            return f"Reconnected. The case goes on: {self._keys.press(Action.BACKGROUND)}."

        self.in_background(resume)

    def next_context(self) -> str:
        self.context = CONTEXTS[(CONTEXTS.index(self.context) + 1) % len(CONTEXTS)]
        return f"Next scan: {self.context}."

    def in_background(self, errand: Callable[[], str]) -> None:
        """Do something that fires no laser, such as saving a file. These wait their turn."""
        self._submit(errand, self._clerk)

    @property
    def _busy(self) -> bool:
        return bool(self._running and not self._running.done())

    def _command(self, action: Callable[[], str]) -> None:
        # Never queued: a start that waited its turn would fire the laser when nobody expects it.
        if self._busy:
            self._say("Still busy with the last command. Space stops it.")
        else:
            self._say("")
            self._running = self._submit(self._cart.stoppable(action), self._commander)

    def _ask_for_waveforms(self) -> None:
        if not self._cart.info.read_only:
            self._cart.stream_waveforms(WAVEFORMS_EVERY)

    def _submit(self, action: Callable[[], str], worker: ThreadPoolExecutor) -> Future[str]:
        future = worker.submit(action)
        future.add_done_callback(self._report)
        return future

    def _report(self, future: Future[str]) -> None:
        cut_off = future.cancelled() or (self._closing and isinstance(future.exception(), LinkLost))
        if not cut_off:
            error = future.exception()
            self._say(self._keys.worded(error) if error else future.result())
