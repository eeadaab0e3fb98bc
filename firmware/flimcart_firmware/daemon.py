"""Starts the firmware's threads, runs its loop under systemd's watchdog, and leaves the lasers off."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2

from flimcart_firmware.box import Box
from flimcart_firmware.config import Config
from flimcart_firmware.hardware import open_hardware
from flimcart_firmware.link import usb_gadget
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.scheduling import POINTS_PRIORITY, WORKER_PRIORITY, set_priority

_WATCHDOG_PERIOD_S = 0.5
_THREAD_EXIT_S = 4.0


def run(config: Config) -> None:
    """Until SIGTERM or SIGINT."""
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.0005)  # the loop waits no longer than this for another thread's Python code
    stop, signals = threading.Event(), list[int]()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    with ExitStack() as stack:
        hardware = open_hardware(config, stack)
        set_priority(POINTS_PRIORITY)
        serial_paths = [Path(config.box.serial_port)] if config.box.serial_port else []
        bulk_ports = []
        if config.box.usb:
            gadget = usb_gadget.bind(config.box.usb)
            bulk_ports.append(HostPort(hardware.now))
            bulk_ports[0].serve_bulk(gadget.from_host, gadget.to_host)
            serial_paths.append(gadget.serial_port)
        serial_ports = [HostPort(hardware.now) for _ in serial_paths]
        for port, path in zip(serial_ports, serial_paths, strict=True):
            port.serve_serial(path)
        worker = stack.enter_context(
            ThreadPoolExecutor(1, initializer=set_priority, initargs=(WORKER_PRIORITY,))
        )
        box = Box(config.box, config.kernel, hardware, bulk_ports + serial_ports, worker)
        for work in [laser.run for laser in box.lasers] + ([box.tap.run] if box.tap else []):
            thread = threading.Thread(target=work, args=(stop,), daemon=True)
            thread.start()
            stack.callback(thread.join, _THREAD_EXIT_S)
        stack.callback(stop.set)
        stack.callback(box.shut_down)
        gc.freeze()  # a full collection of all that was imported would take several points' time
        _tell_systemd(b"READY=1")
        petted = 0.0
        while not signals:
            box.run_once()
            if (now := time.monotonic()) - petted > _WATCHDOG_PERIOD_S:
                petted = now
                _tell_systemd(b"WATCHDOG=1")
        _tell_systemd(b"STOPPING=1")


def _tell_systemd(state: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, suppress(BlockingIOError):
            notify.sendto(state, socket.MSG_DONTWAIT, address.replace("@", "\0", address.startswith("@")))
