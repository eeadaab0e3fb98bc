"""An M4i.2234 as its native library shows it, for the real `spcm` package to load. It refuses all else.

The rules on buffers, notify sizes and errors are the maker's manual's. The ranges and steps are from memory.
"""

import ctypes
import functools
import importlib
import sys
from collections import deque
from unittest import mock

import numpy as np

HANDLE = ctypes.pointer(ctypes.c_uint64(1))
TOP_RATE_HZ = {1: 5e9, 2: 2.5e9, 4: 1.25e9}
SMALL_NOTIFY_BYTES = (16, 32, 64, 128, 256, 512, 1024, 2048)
OWN_STAMPS = 2048
DMA_NS = 20_000
STAMP_BYTES = 16


class Refused(Exception):
    pass


class Library:
    """Stands for libspcm_linux.so, which the package loads once. `card` is what is in the slot."""

    card = None

    def __getattr__(self, name):
        def call(handle, *arguments):
            if name == "spcm_hOpen":
                return self.card.open(handle.value.decode())
            if not handle:  # the driver's own registers, or a card that was not found
                if name == "spcm_dwGetParam_i64":
                    arguments[1]._obj.value = 7 << 24 | 22000
                return 0
            return self.card.call(name, [getattr(each, "_obj", each) for each in arguments])

        return call


@functools.cache
def package():
    """The real package, and the library that it has loaded."""
    library = Library()
    load = ctypes.cdll.LoadLibrary

    def load_library(name):
        return library if name == "libspcm_linux.so" else load(name)

    with mock.patch.object(ctypes.cdll, "LoadLibrary", load_library):
        # It would load matplotlib, which a box has not.
        kept = {name: sys.modules.get(name) for name in ("matplotlib", "matplotlib.pyplot")}
        sys.modules.update(dict.fromkeys(kept))
        try:
            return importlib.import_module("spcm"), library
        finally:
            for name, module in kept.items():
                del sys.modules[name]
                sys.modules.update({name: module} if module else {})


class Ring:
    """A buffer that the card fills and the driver gives back. What does not fit waits on the card."""

    def __init__(self, address, size, notify):
        self.memory = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        self.notify = notify
        self.written = 0
        self.freed = 0
        self.on_card = bytearray()

    @property
    def available(self):
        return self.written - self.freed

    def transfer(self, held_back=0):
        size = max(min(len(self.on_card) - held_back, len(self.memory) - self.available), 0)
        size -= size % self.notify
        places = (self.written + np.arange(size)) % len(self.memory)
        self.memory[places] = np.frombuffer(bytes(self.on_card[:size]), np.uint8)
        del self.on_card[:size]
        self.written += size

    def free(self, size):
        if not 0 <= size <= self.available:
            raise Refused("ERR_VALUE")
        self.memory[(self.freed + np.arange(size)) % len(self.memory)] = 0x55  # the card's to overwrite
        self.freed += size


class Card:
    """`world` has `now_ns()`, `wait(until_ns)`, which may end at a pulse, and `pulses(until_ns)`.

    A pulse is its time and its volts as [input, sample], from `pulse_lead` samples before its trigger.
    """

    def __init__(self, world, pulse_lead=32):
        self.spcm, library = package()
        library.card = self
        self.world = world
        self.pulse_lead = pulse_lead
        self.is_open = False
        self.gone = False
        self.demo = False
        self.bits = 8
        self.stamp_delay_ns = 0
        self.held_back_bytes = 0
        self.waits = 0
        self._error = None
        self._reset()

    def open(self, device):
        if device != "/dev/spcm0" or self.is_open:
            return ctypes.POINTER(ctypes.c_uint64)()
        self.is_open = True
        return HANDLE

    def call(self, name, arguments):
        """After an error, everything is refused until that error has been read."""
        assert self.is_open, "a closed handle was used"
        if name == "spcm_vClose":
            self.is_open = False
            return None
        if name == "spcm_dwGetErrorInfo_i32":
            arguments[2].value = (self._error or "").encode()
            self._error = None
            return 0
        if self._error:
            return self.spcm.ERR_LASTERR
        try:
            if self.gone:
                raise Refused("ERR_INVALIDHANDLE")
            self.record()
            return getattr(self, f"_{name.removeprefix('spcm_dw')}")(*arguments) or 0
        except Refused as refusal:
            self._error = f"{refusal}\nat {getattr(arguments[0], 'value', arguments[0])}"
            return getattr(self.spcm, str(refusal))

    def _reset(self):
        s = self.spcm
        self.registers = {s.SPC_CHENABLE: 1, s.SPC_TRIG_ORMASK: s.SPC_TMASK_SOFTWARE, s.SPC_TIMEOUT: 0}
        self.data = None
        self.stamps = None
        self.started_ns = None
        self._dma = False
        self._stamps_lost = False
        self._late_stamps = deque()

    @functools.cached_property
    def _allowed(self):
        s = self.spcm
        allowed = {
            s.SPC_CHENABLE: (1, 2, 4, 8, 3, 5, 6, 9, 10, 12, 15),
            s.SPC_CARDMODE: (s.SPC_REC_FIFO_MULTI,),
            s.SPC_LOOPS: (0,),
            s.SPC_CLOCKMODE: (s.SPC_CM_INTPLL,),
            s.SPC_SAMPLERATE: range(1, 10**10),
            s.SPC_SEGMENTSIZE: range(64, 1 << 30, 32),
            s.SPC_POSTTRIGGER: range(32, 1 << 30, 32),
            s.SPC_TRIG_ORMASK: (s.SPC_TMASK_SOFTWARE, s.SPC_TMASK_EXT0),
            s.SPC_TRIG_EXT0_MODE: (s.SPC_TM_POS, s.SPC_TM_NEG),
            s.SPC_TRIG_EXT0_ACDC: (0, 1),
            s.SPC_TRIG_TERM: (0, 1),
            s.SPC_TRIG_EXT0_LEVEL0: range(-10_000, 10_001),
            s.SPC_TIMESTAMP_CMD: (s.SPC_TSMODE_STARTRESET | s.SPC_TSCNT_INTERNAL,),
        }
        for step in range(0, 400, 100):
            allowed[s.SPC_AMP0 + step] = (200, 500, 1000, 2500)
            allowed[s.SPC_OFFS0 + step] = range(-100, 101)
            allowed[s.SPC_ACDC0 + step] = (0, 1)
        return allowed

    @property
    def _inputs(self):
        return [each for each in range(4) if self.registers[self.spcm.SPC_CHENABLE] >> each & 1]

    @property
    def _rate_hz(self):
        rate_hz = TOP_RATE_HZ[len(self._inputs)]
        while rate_hz > self.registers[self.spcm.SPC_SAMPLERATE]:
            rate_hz /= 2
        return round(rate_hz)

    def _GetParam_i64(self, register, result):
        s = self.spcm
        known = {
            s.SPC_FNCTYPE: lambda: s.SPCM_TYPE_AI,
            s.SPC_PCITYP: lambda: s.TYP_M4I2234_X8,
            s.SPC_PCIFEATURES: lambda: s.SPCM_FEAT_MULTI | s.SPCM_FEAT_TIMESTAMP,
            s.SPC_PCIEXTFEATURES: lambda: 0,
            s.SPC_PCISERIALNO: lambda: 1,
            s.SPC_MIINST_ISDEMOCARD: lambda: self.demo,
            s.SPC_MIINST_MAXADCVALUE: lambda: 128,
            s.SPC_MIINST_BITSPERSAMPLE: lambda: self.bits,
            s.SPC_MIINST_BYTESPERSAMPLE: lambda: 1,
            s.SPC_CHCOUNT: lambda: len(self._inputs),
            s.SPC_SAMPLERATE: lambda: self._rate_hz,
            s.SPC_M2STATUS: lambda: s.M2STAT_EXTRA_OVERRUN if self._stamps_lost else 0,
            s.SPC_DATA_AVAIL_USER_LEN: lambda: self.data.available,
            s.SPC_TS_AVAIL_USER_LEN: lambda: self.stamps.available,
        }
        if register not in known and register not in self.registers:
            raise Refused("ERR_REG")
        result.value = known[register]() if register in known else self.registers[register]

    def _GetParam_ptr(self, register, text, size):
        text.value = b"M4i.2234-x8"

    def _SetParam_i64(self, register, value):
        s = self.spcm
        value = value.value
        if register == s.SPC_M2CMD:
            return self._command(value)
        if register == s.SPC_DATA_AVAIL_CARD_LEN:
            self.data.free(value)
        elif register == s.SPC_TS_AVAIL_CARD_LEN:
            self.stamps.free(value)
        elif register == s.SPC_TIMEOUT:
            self.registers[register] = value
        elif register not in self._allowed:
            raise Refused("ERR_REG")
        elif self.started_ns is not None:
            raise Refused("ERR_RUNNING")
        elif value not in self._allowed[register]:
            raise Refused("ERR_VALUE")
        else:
            self.registers[register] = value
        return 0

    def _DefTransfer_i64(self, kind, direction, notify, buffer, offset, size):
        s = self.spcm
        notify = notify.value
        size = size.value
        if direction != s.SPCM_DIR_CARDTOPC:
            raise Refused("ERR_DIRMISMATCH")
        assert buffer.value % 4096 == 0 and not offset.value, "the buffer does not start on a page"
        small = SMALL_NOTIFY_BYTES if kind == s.SPCM_BUF_DATA else (2048,)
        if (notify % 4096 and notify not in small) or (notify and size % notify):
            raise Refused("ERR_NOTIFYSIZE")
        if kind == s.SPCM_BUF_DATA:
            self.data = Ring(buffer.value, size, notify or size)
        else:
            self.stamps = Ring(buffer.value, size, notify or size)

    def _command(self, command):
        s = self.spcm
        if command & s.M2CMD_CARD_RESET:
            self._reset()
        if command & s.M2CMD_CARD_STOP:
            self.started_ns = None
        if command & s.M2CMD_DATA_STOPDMA:
            self._dma = False
        if command & s.M2CMD_DATA_STARTDMA:
            if not self.data:
                raise Refused("ERR_SEQUENCE")
            self._dma = True
        if command & s.M2CMD_EXTRA_POLL:
            if not self.stamps:
                raise Refused("ERR_SEQUENCE")
            self.stamps.notify = STAMP_BYTES
        if command & s.M2CMD_CARD_START:
            self._start(triggered=bool(command & s.M2CMD_CARD_ENABLETRIGGER))
        return self._wait() if command & s.M2CMD_DATA_WAITDMA else 0

    def _start(self, triggered):
        s = self.spcm
        registers = self.registers
        if self._allowed.keys() - registers.keys() - {r for r in self._allowed if 30_000 <= r < 30_400}:
            raise Refused("ERR_SETUP")
        if not 32 <= registers[s.SPC_SEGMENTSIZE] - registers[s.SPC_POSTTRIGGER] <= 8192:
            raise Refused("ERR_PRETRIGGERLEN")
        assert triggered and registers[s.SPC_TRIG_ORMASK] == s.SPC_TMASK_EXT0, "it would not follow the laser"
        self.started_ns = self.world.now_ns()

    def _wait(self):
        timeout_ms = self.registers[self.spcm.SPC_TIMEOUT]
        assert timeout_ms > 0, "it would wait for ever"
        self.waits += 1
        deadline_ns = self.world.now_ns() + timeout_ms * 1_000_000
        while not self.data.available:
            if self.world.now_ns() >= deadline_ns:
                return self.spcm.ERR_TIMEOUT
            self.world.wait(deadline_ns)
            self.record()
        return 0

    def record(self):
        now_ns = self.world.now_ns()
        for time_ns, volts in self.world.pulses(now_ns - DMA_NS):
            if self.started_ns is not None and time_ns >= self.started_ns:
                self.data.on_card += self._segment(volts)
                self._late_stamps.append(time_ns)
        if self.started_ns is None:
            return
        while self._late_stamps and self._late_stamps[0] + self.stamp_delay_ns <= now_ns:
            ticks = round((self._late_stamps.popleft() - self.started_ns) * self._rate_hz / 1e9)
            self.stamps.on_card += np.array([ticks, 0], np.int64).tobytes()
        self.stamps.transfer()
        self._stamps_lost |= len(self.stamps.on_card) > OWN_STAMPS * STAMP_BYTES
        if self._dma:
            self.data.transfer(self.held_back_bytes)

    def _segment(self, volts):
        s = self.spcm
        registers = self.registers
        samples = registers[s.SPC_SEGMENTSIZE]
        first = self.pulse_lead - (samples - registers[s.SPC_POSTTRIGGER])
        volts = volts[self._inputs].take(first + np.arange(samples), axis=1, mode="clip")
        range_mv, percent = (
            np.array([[registers[register + 100 * each]] for each in self._inputs])
            for register in (s.SPC_AMP0, s.SPC_OFFS0)
        )
        levels = np.rint((1000 * volts / range_mv + percent / 100) * 128).clip(-128, 127)
        return levels.astype(np.int8).T.tobytes()
