"""The `flimcartd` command."""

import argparse
import logging
import os
import sys
from importlib.metadata import version
from pathlib import Path

from flimcart_firmware.drivers.scheduling import set_priority


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("flimcartd", description="Firmware of the FLIm cart's box.")
    parser.add_argument("--version", action="version", version=f"flimcartd {version('flimcart')}")
    parser.add_argument(
        "--config", type=Path, default=Path("/etc/flimcart.toml"), metavar="FILE.toml", help="%(default)s"
    )
    parser.add_argument("--quiet", action="store_true", help="print only warnings and faults")
    jobs = parser.add_argument_group("in place of running the box").add_mutually_exclusive_group()
    jobs.add_argument(
        "--benchmark",
        nargs="?",
        const="MJPG",
        type=str.upper,
        choices=("MJPG", "YUYV"),
        help="test whether this board is fast enough, with video in this format (MJPG); touches no hardware",
    )
    jobs.add_argument(
        "--bring-up",
        nargs="*",
        metavar="TABLE",
        help="check the real devices of these tables, or all, one at a time; stop the service first",
    )
    for name, metavar, text in (
        ("--check", None, "check the config, and the stored model and calibration against it"),
        ("--lasers-off", None, "shut the gate and turn both lasers off"),
        ("--create-gadget", "USER", "for systemd: set up the USB gadget for USER"),
        ("--remove-gadget", None, "for systemd: take the USB gadget down"),
        ("--settle", None, "for systemd: keep or undo the last update, and begin any new one"),
        ("--install", "FOLDER", "for install.sh: install this bundle in FOLDER"),
        ("--load-all", None, "for install.sh: load every module and library"),
        ("--await-trial", None, "for install.sh: wait until the update is kept or undone"),
    ):
        if metavar:
            jobs.add_argument(name, metavar=metavar, help=text)
        else:
            jobs.add_argument(name, action="store_true", help=text)
    parser.add_argument("--key", type=Path, metavar="FILE.pem", help="with --install: the update key")
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    console = logging.StreamHandler()
    console.setLevel("WARNING" if arguments.quiet else "INFO")
    logging.basicConfig(format="flimcartd: %(message)s", level="INFO", handlers=[console])

    # Set before NumPy loads: a pool of spinning BLAS threads would hold up the processing loop.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    set_priority(0)  # for the imports, whatever it was started with
    from flimcart_kernel import InputError

    try:
        _do(arguments)
    except InputError as error:
        sys.exit(f"flimcartd: {error}")
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        sys.exit(f"flimcartd: {problem}")


def _do(arguments: argparse.Namespace) -> None:
    """Each job loads only what it needs, so that it is quick and no other's trouble stops it."""
    if arguments.lasers_off:
        from flimcart_firmware.lasers.lasers_off import turn_lasers_off

        turn_lasers_off(arguments.config)
    elif arguments.check:
        _check(arguments.config)
    elif arguments.bring_up is not None:
        from flimcart_firmware.configuration.config import load_config
        from flimcart_firmware.runtime.bring_up import BringUp

        sys.exit(0 if BringUp(load_config(arguments.config)).run(arguments.bring_up) else 1)
    elif arguments.benchmark:
        _benchmark(arguments.benchmark)
    elif arguments.create_gadget:
        from flimcart_firmware.link import usb_gadget

        usb_gadget.create(arguments.create_gadget)
    elif arguments.remove_gadget:
        from flimcart_firmware.link import usb_gadget

        usb_gadget.remove()
    elif arguments.load_all:
        from flimcart_firmware.service.updates.release import load_all

        load_all()
    elif arguments.install or arguments.settle or arguments.await_trial:
        _update(arguments)
    else:
        from flimcart_firmware.runtime import daemon

        sys.exit(daemon.run(arguments.config))


def _check(path: Path) -> None:
    from flimcart_firmware.configuration.config import load_config
    from flimcart_firmware.service.store import Store

    config = load_config(path)
    print(f"{path}: every key is valid")
    folder = Path(config.box.state_dir)
    channels = config.drivers["digitizer"].config.channel_count
    # The store logs what is wrong with each file.
    if channels and os.access(folder, os.X_OK) and Store(folder, channels, config.kernel).problems:
        sys.exit(1)


def _benchmark(pixel_format: str) -> None:
    from flimcart_firmware.benchmark.run import run_benchmark
    from flimcart_firmware.benchmark.tape import TAPE_NAME
    from flimcart_firmware.service.updates.installation import this_release

    bundle = this_release()
    if bundle is None:
        sys.exit(
            "flimcartd: the benchmark's input comes with a bundle: `make box`, and run its bin/flimcartd"
        )
    logging.getLogger().setLevel("ERROR")
    sys.exit(0 if run_benchmark(bundle / TAPE_NAME, pixel_format) else 1)


def _update(arguments: argparse.Namespace) -> None:
    from flimcart_firmware.service.updates.installation import Installation, this_release
    from flimcart_firmware.service.updates.installer import Installer

    bundle = this_release()
    installation = (
        Installation(Path(arguments.install)) if arguments.install else Installation.of_this_program()
    )
    if bundle is None or installation is None:
        sys.exit("flimcartd: this is for a bundle's own flimcartd: run the bundle's install.sh")
    installer = Installer(installation, arguments.config)
    if arguments.install:
        installer.install(bundle, arguments.key)
    elif arguments.settle:
        installer.settle()
    else:
        installer.await_outcome()


if __name__ == "__main__":
    main()
