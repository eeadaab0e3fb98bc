"""What the real drivers are run against: a GPIO chip, a DAC's folder, a controller and a pulse generator."""

import select
import threading
import time
from contextlib import contextmanager

import numpy as np
from gpiod.line import Value

from flimcart_tools.bench.emulator.devices.gate_circuit import GateCircuit
from support.box.spectrum_card import DMA_NS

MS = 1_000_000
PERIOD_NS = 1e9 / 480
LEVEL_V = 1 / 128


class Chip:
    """Stands for both gpiod's native chip and its line request, wired to the emulated gate circuit."""

    chip_name = "fake"
    offsets = tuple(range(8))
    num_lines = 8

    def __init__(self):
        self.levels = dict.fromkeys(range(8), False) | {3: True}
        self.circuit = GateCircuit(lambda *_: None)
        self.released = False
        for laser in ("uv", "aiming"):
            self.circuit.set_head(0, laser, True)

    def line_offset_from_id(self, name):
        return {"DOOR": 3}[name]

    def get_line_name(self, offset):
        return None

    def request_lines(self, *_):
        return self

    get_info = request_lines

    def set_values(self, values):
        before = self.levels[0]
        self.levels |= {offset: value == Value.ACTIVE for offset, value in values.items()}
        self.circuit.drive(
            time.monotonic_ns(), self.levels[0] != before, self.levels[1], self.levels[2], False
        )

    def get_values(self, offsets, values):
        self.levels[6], self.levels[7] = self.lit()
        values[:] = [Value(self.levels[offset]) for offset in offsets]

    def set_interlock(self, closed):
        self.levels[3] = closed
        self.circuit.set_interlock(time.monotonic_ns(), closed)

    def lit(self):
        now_ns = time.monotonic_ns()
        self.circuit.advance(now_ns)
        return self.circuit.lit("uv", now_ns), self.circuit.lit("aiming", now_ns)

    def close(self):
        pass

    def release(self):
        self.released = True


class Generator:
    """On a fake clock. Input n rests n levels up, and steps by the pulse's number at the trigger."""

    def __init__(self):
        self.time_ns = 1000 * MS
        self.fired_ns = []
        self.skipped = ()
        self._due_ns = None

    def now_ns(self):
        return self.time_ns

    def sleep(self, seconds):
        self.time_ns += round(seconds * 1e9)

    def wait(self, until_ns):
        self.sleep((min(until_ns, (self._due_ns or until_ns) + DMA_NS + 1) - self.now_ns()) / 1e9)

    def set_triggers(self, on):
        self._due_ns = self.now_ns() + MS if on else None

    def pulses(self, until_ns):
        while self._due_ns and self._due_ns <= until_ns:
            due_ns = self._due_ns
            self._due_ns = self._due_ns + PERIOD_NS
            self.fired_ns.append(due_ns)
            number = len(self.fired_ns) - 1
            if number not in self.skipped:
                levels = np.arange(4)[:, None] + np.r_[np.zeros(32), number % 100]
                yield due_ns, 0.8 + LEVEL_V * levels


class RealTimeGenerator(Generator):
    now_ns = staticmethod(time.monotonic_ns)

    def sleep(self, seconds):
        time.sleep(max(seconds, 0))


def make_iio_dac(folder):
    (folder / "out_voltage_scale").write_text("0.038146972\n")  # 16 bits over 2.5 V
    for number in range(4):
        (folder / f"out_voltage{number}_raw").write_text("777\n")
        (folder / f"out_voltage{number}_powerdown").write_text("1\n")
    return folder


@contextmanager
def served(controller):
    """An emulated laser controller, answering on a thread."""
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            if select.select([controller], [], [], 0.01)[0]:
                controller.serve()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield controller
    finally:
        stop.set()
        thread.join()
        controller.close()
