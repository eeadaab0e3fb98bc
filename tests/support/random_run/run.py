"""An erratic operator, with a cart, a cable and a host program that keep breaking."""

import logging
import random
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import flimcart
from flimcart_firmware.box import Box
from flimcart_firmware.configuration.config import BoxConfig
from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.service.store import FILE_NAMES
from flimcart_kernel import Settings
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.box_state import install_calibration
from support.host.fake_threads import fake_threads
from support.random_run import application, cable
from support.random_run.promises import DEADLINES_MS, Promises
from support.random_run.world import CALIBRATION, MS, SlowWorker, World

TROUBLES = sorted({*DEADLINES_MS, *cable.TROUBLES, *application.TROUBLES, "stuck_gate", "dac"})
SERIALS = ("RANDOM", "SPARE")
# How long the loop runs after a step, in ms, with each one's weight.
PAUSES = {0: 14_000, 10: 4500, 50: 1200, 250: 260, 700: 35, 2500: 5}
# The weight of each kind of step.
STEPS = {
    "do_the_next_sensible_thing": 9000,
    "any_command": 3000,
    "mend": 7000,
    "fail": 600,
    "stop": 250,
    "cancel": 100,
    "stop_on_a_bad_line": 15,
    "reconnect": 60,
    "restart_the_box": 10,
    "move_the_probe": 10,
    "freeze": 60,
    "laser_changes_by_itself": 30,
    "noise": 260,
    "rest_the_probe": 0.5,
    "scan_in_short_bursts": 0.5,
    "hang_for_long": 0.5,
}


class RandomRun:
    def __init__(self, stack, seed):
        self._random = random.Random(seed)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for serial in SERIALS:
            (self._folder / serial).mkdir()
            install_calibration(self._folder / serial, CALIBRATION, checked=True)
            (self._folder / serial / FILE_NAMES["model"]).write_bytes(DEMO_MODEL_PATH.read_bytes())
        (self._folder / "junk").write_bytes(b"no model!")
        self._world = world = World()
        self.promises = Promises(world)
        self._threads = stack.enter_context(fake_threads(lambda: world.now_ns, self._pass))
        self._cable = cable.Cable(world, self._threads, self._random, self.promises.overhear)
        stack.enter_context(patch("flimcart.client.cart.open_transport", self._cable.open))
        self._host = application.Application(world, self._threads, self.promises)
        self._cases = [None]
        self._polled_ns = 0
        self._serial = SERIALS[0]
        self._killed = []
        self._start_the_box()
        self.recover()

    def step(self):
        """One fault, repair or command, and then perhaps a pause."""
        (name,) = self._random.choices(list(STEPS), STEPS.values())
        getattr(self, name)()
        self._run(self._random.choices(list(PAUSES), PAUSES.values())[0])

    def finish(self):
        self.recover()
        self._host.close()
        self._run(1000)
        self._host.quit()

    def recover(self):
        """Mend everything, and wait until the cart is ready to scan."""
        while self._world.troubles:
            self.mend()
        for _ in range(200):
            cart = self._host.cart
            if cart and cart.connected and cart.status.state == "ready" and cart.status.background:
                return
            if cart and cart.status.state in ("warm_up", "scanning"):
                self.stop()
            else:
                self.do_the_next_sensible_thing()
            self._run(200)
        self.promises.require(False, "once all is mended, the cart can scan again")

    def do_the_next_sensible_thing(self):
        host = self._host
        cart = self._host.cart
        if cart is None:
            self._connect(self._cases[-1])
        elif not cart.connected:
            pass
        elif cart.status.fault:
            host.call("reset_fault")
        elif cart.status.dose_share >= 1 and self._random.random() < 0.3:
            self.move_the_probe()
        elif cart.status.state == "ready" and not cart.status.background:
            host.call("capture_background")
        else:
            host.call("start_scan", resume=self._random.random() < 0.2)

    def any_command(self):
        choice = self._random.choice
        commands = {
            "reset_fault": (10, {}),
            "new_case": (2, {}),
            "capture_background": (5, {}),
            "start_scan": (
                20,
                {"context": choice(["surface", "cavity", "standard"]), "resume": choice([True, False])},
            ),
            "sample": (10, {"target": "standard", "control_v": [choice([0, 4, 4.6, 10])] * 3, "points": 4}),
            "check": (1, {"dye_ns": [4.5]}),
            "stream_waveforms": (10, {"every": choice([0, 0, 0, 0, 0, 1, 7])}),
            "upload_model": (5, {"path": self._folder / "junk"}),
        }
        (name,) = self._random.choices(list(commands), [weight for weight, _ in commands.values()])
        if self._host.cart:
            self._host.call(name, **commands[name][1])

    def stop(self):
        if self._host.cart:
            self._host.stop(then_cancel=self._random.random() < 0.3)

    def cancel(self):
        if self._host.cart:
            self._host.cancel_firing()

    def stop_on_a_bad_line(self):
        """Other commands follow it at once, and nothing starts the light again for a while."""
        self._trouble("noisy_line", True)
        self.stop()
        self._threads.run_threads()
        if self._random.random() < 0.7:
            self._trouble("noisy_line", False)
        if self._host.cart:
            self._host.call("reset_fault")
        self._run(700)

    def fail(self):
        trouble = self._random.choice((*TROUBLES, "blood"))
        if trouble != "blood":
            self._trouble(trouble, True)
            self._run(self._random.choice([0, 0, 0, 0, 30, 300, DEADLINES_MS.get(trouble, 500) + 100]))
        elif self._world.target == "tissue":
            self._world.target = "blood"

    def mend(self):
        if self._world.troubles:
            self._trouble(self._random.choice(list(self._world.troubles)), False)

    def reconnect(self):
        if self._host.cart:
            self._cases.append(self._host.cart.status.case)
            self._host.close()
            self._threads.wait(lambda: not self._host.changing, 0.5)
        self._connect(self._random.choice([None, *self._cases[-3:]]))

    def restart_the_box(self):
        """It is killed, and it or a spare cart comes up."""
        if "stuck_gate" in self._world.troubles:
            return
        began_ns = self._world.now_ns
        self._cable.port = None
        self._killed.append(self._box)  # a killed process tidies nothing, as a collected box would
        self._run(300)
        self.promises.after_freeze(began_ns)
        if self._random.random() < 0.2:
            self._serial = self._random.choice(SERIALS)
            self._world.move_probe(self._world.lifetime_ns)  # no cart knows another's dose
        self._start_the_box()

    def move_the_probe(self):
        """To tissue of another lifetime, and the operator may say so."""
        others_ns = [each for each in (3.5, 4.0, 4.5, 5.0) if abs(each - self._world.lifetime_ns) > 0.3]
        self._world.move_probe(self._random.choice(others_ns))
        if self._random.random() < 0.5 and hasattr(self._host.cart, "probe_moved"):
            self._host.call("probe_moved")

    def freeze(self):
        began_ns = self._world.now_ns
        for_hours = self._random.random() < 0.05 and "stuck_gate" not in self._world.troubles
        self._world.advance(5 * 3_600_000 * MS if for_hours else self._random.randrange(400 * MS))
        self.promises.after_freeze(began_ns)

    def laser_changes_by_itself(self):
        laser = self._random.choice(list(self._world.lasers.values()))
        laser.set_head(not laser.on)
        self.promises.thawed_ns = self._world.now_ns

    def noise(self):
        self._cable.port.feed(self._random.randbytes(self._random.randrange(200)))

    def rest_the_probe(self):
        """Its lifetimes may drift, as bleaching makes them. At the limit, the operator tries again."""
        self._begin_on_fresh_tissue()
        self._world.bleaching_ns_per_s = self._random.choice([0, 0.005, 0.005])
        self._host.call("start_scan")
        self._run(18_000)
        for _ in range(2):
            self._host.call("start_scan")
            self._run(1200)
        self._world.bleaching_ns_per_s = 0

    def scan_in_short_bursts(self):
        """All on one spot, and the box may restart between them."""
        self._begin_on_fresh_tissue()
        for _ in range(30):
            self._host.call("start_scan")
            self._run(700)
            self.stop()
            self._run(250)
            if self._random.random() < 0.03:
                self.restart_the_box()
                self.recover()

    def hang_for_long(self):
        self.recover()
        self._host.call("start_scan")
        self._run(500)
        self.stop()
        self._trouble("hung_application", True)
        self._run(70_000)

    def _begin_on_fresh_tissue(self):
        self.recover()
        self._world.move_probe(self._world.lifetime_ns)
        if hasattr(flimcart.Cart, "probe_moved"):  # the run can also be made on release 0.2.0
            self._host.call("probe_moved")
        self._run(100)

    def _trouble(self, name, on):
        self._world.trouble(name, on)
        self._host.follow_troubles()
        self.promises.note_troubles()

    def _connect(self, case):
        if not self._host.changing:
            self._host.connect(case, use_async=self._random.random() < 0.5)
            self._run(60)

    def _start_the_box(self):
        world = self._world
        hardware = Hardware(lambda: world.now_ns, world, *world.lasers.values(), world, world)
        config = BoxConfig.model_validate(
            {
                "serial": self._serial,
                "state_dir": str(self._folder / self._serial),
                "acquisition": {"background_shots": 32},
                "check": {"valid_h": 744},
            }
        )
        self._cable.port = HostPort(hardware.now)
        self._worker = SlowWorker()
        self._box = Box(config, Settings(), hardware, [self._cable.port], self._worker)
        self.promises.box_started()

    def _run(self, ms):
        self._threads.sleep(ms / 1000)

    def _pass(self):
        world = self._world
        if self._cable.port is None:
            return world.advance(10 * MS)
        if world.now_ns - self._polled_ns >= 20 * MS:
            self._polled_ns = world.now_ns
            self._worker.finish_one()
            for laser, poll in zip(world.lasers.values(), self._box.lasers, strict=True):
                laser.follow()
                poll.exchange()
        if "hung_application" in world.troubles and self._host.waits_for_light:
            world.troubles["hung_application"] = world.now_ns
        self._box.run_once()
        self._cable.after_pass()
        return self.promises.after_pass()


def run(seed, steps, until_broken=False, first=()):
    """`first` names steps to take before the random ones.

    Building tables and measuring the reflection take most of a second, so each is done only once.
    """

    def once(work):
        results = []
        return lambda *arguments: results[0] if results else results.append(work(*arguments)) or results[0]

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("flimcart_firmware"):
                for slow in {"build_tables", "fit_reflection", "measure_probe"} & vars(module).keys():
                    stack.enter_context(patch.object(module, slow, once(getattr(module, slow))))
        stack.enter_context(patch("time.time", lambda: 1.8e9))  # so that a seed always gives the same run
        logging.disable()
        stack.callback(logging.disable, logging.NOTSET)
        stack.enter_context(patch("flimcart_firmware.box.time", SimpleNamespace(sleep=lambda _: None)))
        operator = RandomRun(stack, seed)
        for name in first:
            getattr(operator, name)()
        for _ in range(steps):
            if until_broken and operator.promises.broken:
                break
            operator.step()
        operator.finish()
    return operator.promises
