"""Starts the firmware's threads, runs its loop under systemd's watchdog, and leaves the lasers off.

The link to the host comes up first and stays up. Whatever else fails, the box is there to say so, dark.
"""

import logging
import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from flimcart_firmware.configuration.config import LinkConfig, load_config, salvage_link
from flimcart_firmware.drivers import Now
from flimcart_firmware.drivers.scheduling import POINTS_PRIORITY, WORKER_PRIORITY, set_priority
from flimcart_firmware.lasers.lasers_off import turn_lasers_off
from flimcart_firmware.link import usb_gadget
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.service import systemd
from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.desk import Desk
from flimcart_firmware.service.logbook import Logbook
from flimcart_firmware.service.updates.installation import Installation
from flimcart_firmware.service.updates.trial import judge_trial
from flimcart_kernel import InputError

RESTART = 75  # the exit status that asks to be started again

_WATCHDOG_PERIOD_S = 0.5
_RETRY_S = 5.0  # a device that was missing may have been plugged in
_AFTER_DYING_S = 30.0  # long enough to read the status and begin an update
_IDLE_LOOK_S = 0.1
_FAREWELL_S = 0.3  # for the last answer to leave

log = logging.getLogger(__name__)


def run(config_path: Path) -> int:
    """Run the box until SIGTERM, SIGINT or an update. Returns the exit status."""
    link = salvage_link(config_path)
    logbook = Logbook()
    with ExitStack() as stack:
        set_priority(WORKER_PRIORITY)
        logbook.attach(Path(link.state_dir), stack)
        daemon = _Daemon(config_path, link, logbook)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, daemon.stop)
        return daemon.run()


class _Daemon:
    def __init__(self, config_path: Path, link: LinkConfig, logbook: Logbook) -> None:
        self._config_path = config_path
        self._link = link
        self._installation = Installation.of_this_program()
        self._condition = Condition()
        self._desk = Desk(link.serial, self._condition, logbook, self._installation)
        self._opening = Path(link.state_dir) / "opening"
        self._ports: list[HostPort] = []
        self._port_problems: list[str] = []
        self._now: Now = time.monotonic_ns
        self._stopped = False

    def stop(self, *_: object) -> None:
        self._stopped = True

    def run(self) -> int:
        threading.excepthook = self._condition.note_dead_thread
        self._open_ports()
        systemd.notify("READY=1")
        systemd.set_watchdog(strict=False)
        set_priority(WORKER_PRIORITY)
        threading.Thread(target=self._desk.run, name="service", daemon=True).start()
        if self._installation:
            threading.Thread(
                target=judge_trial, args=(self._installation, self._condition), name="trial", daemon=True
            ).start()
        set_priority(0)
        # A version on trial may be the cure for the last start's death, and must not take the blame.
        on_trial = self._installation and self._installation.trial_is_due()
        if os.access(self._opening, os.R_OK) and not on_trial:
            part = self._opening.read_text()
            self._stay_out_of_service(f"the last start died or hung as it opened {part}", _AFTER_DYING_S)
        while not self._ending:
            try:
                self._serve()
            except (InputError, OSError) as error:
                self._stay_out_of_service(str(error), _RETRY_S)
            except Exception as error:
                self._stay_out_of_service(f"it crashed ({error!r})", _RETRY_S, error)
        systemd.notify("STOPPING=1")
        if self._stopped:
            return 0
        time.sleep(_FAREWELL_S)
        return RESTART

    @property
    def _ending(self) -> bool:
        return self._stopped or self._condition.restart.is_set()

    def _open_ports(self) -> None:
        """Open each port that will. With none, nobody could be told what is wrong, so the program ends."""
        link = self._link
        serial_paths = []

        def port() -> HostPort:
            return HostPort(lambda: self._now(), self._desk.divert)

        set_priority(POINTS_PRIORITY)
        if link.usb:
            try:
                gadget = usb_gadget.bind(link.usb, link.serial)
                bulk = port()
                bulk.serve_bulk(gadget.from_host, gadget.to_host)
                self._ports.append(bulk)
                serial_paths.append(gadget.serial_port)
            except (InputError, OSError) as error:
                self._port_problems.append(f"[usb]: {error}")
        if link.serial_port:
            serial_paths.append(Path(link.serial_port))
        for path in serial_paths:
            try:
                serial = port()
                serial.serve_serial(path)
                self._ports.append(serial)
            except OSError as error:
                self._port_problems.append(f"{path}: {error.strerror}")
        if not self._ports:
            load_config(self._config_path)  # a mistake there is the likelier cause
            raise InputError("; ".join(self._port_problems))
        for problem in self._port_problems:
            log.error("%s", problem)
        self._condition.other_problems = lambda: self._port_problems

    def _serve(self) -> None:
        """Open the hardware, and run the processing loop until the program is to end."""
        condition = self._condition
        with ExitStack() as stack:
            try:
                self._note_opening("its libraries and drivers")
                # Loaded here, so that a broken library too leaves the link up.
                from flimcart_firmware.configuration.hardware import open_hardware
                from flimcart_firmware.runtime.box_threads import start_box

                config = load_config(self._config_path)
                hardware = open_hardware(config, stack, lambda table: self._note_opening(f"[{table}]"))
            finally:
                with suppress(OSError):
                    self._opening.unlink()
            self._now = hardware.now
            box = start_box(config.box, config.kernel, hardware, self._ports, stack)
            stack.callback(systemd.set_watchdog, strict=False)  # the lasers take seconds to turn off
            condition.other_problems = lambda: [*self._port_problems, *box.store.problems.values()]
            condition.problem = None
            condition.running = True
            stack.callback(setattr, condition, "running", False)
            systemd.notify("STATUS=in service")
            systemd.set_watchdog(strict=True)
            watchdog_fed_s = 0.0
            while not self._ending:
                while not box.run_once():  # the rest waits for a pass that does its rounds
                    pass
                box.dead_thread = condition.dead_thread
                if condition.asked:
                    condition.answer(box.status())
                now_s = time.monotonic()
                if now_s - watchdog_fed_s > _WATCHDOG_PERIOD_S:
                    watchdog_fed_s = now_s
                    systemd.notify("WATCHDOG=1")

    def _note_opening(self, part: str) -> None:
        """Native code can end the process without a word. The next start then knows where."""
        with suppress(OSError):
            self._opening.write_text(part)

    def _stay_out_of_service(self, problem: str, for_s: float, crash: Exception | None = None) -> None:
        if problem != self._condition.problem:
            self._condition.problem = problem
            log.error("out of service: %s", problem, exc_info=crash)
            systemd.notify(f"STATUS=out of service: {' '.join(problem.split())}")
            if not os.access(self._opening, os.R_OK):  # or the same driver could end this process too
                try:
                    turn_lasers_off(self._config_path)
                except (InputError, OSError) as error:
                    log.warning("only the gate circuit keeps it dark: %s", error)
        until_s = time.monotonic() + for_s
        while not self._ending and (time.monotonic() < until_s or self._desk.transfer.under_way):
            systemd.notify("WATCHDOG=1")
            time.sleep(_IDLE_LOOK_S)
        if salvage_link(self._config_path) != self._link:  # mended from a shell, under another name or port
            self._condition.restart.set()
        with suppress(OSError):
            self._opening.unlink()
