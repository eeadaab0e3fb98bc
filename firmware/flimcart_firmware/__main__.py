"""The `flimcartd` command."""

import argparse
import logging
import os
import sys
from pathlib import Path

from flimcart_firmware.scheduling import set_priority


def main() -> None:
    parser = argparse.ArgumentParser("flimcartd", description="Firmware of the FLIm cart's box.")
    parser.add_argument("--config", type=Path, required=True, metavar="FILE.toml")
    parser.add_argument("--quiet", action="store_true", help="log only warnings and faults")
    jobs = parser.add_mutually_exclusive_group()
    jobs.add_argument("--check", action="store_true", help="check the config and exit")
    jobs.add_argument(
        "--lasers-off", action="store_true", help="shut the gate, turn both lasers off and exit"
    )
    jobs.add_argument(
        "--create-gadget", metavar="USER", help="as root: set up the USB gadget for USER and exit"
    )
    jobs.add_argument(
        "--remove-gadget", action="store_true", help="as root: take the USB gadget down and exit"
    )
    arguments = parser.parse_args()
    logging.basicConfig(format="flimcartd: %(message)s", level="WARNING" if arguments.quiet else "INFO")

    # Set before NumPy loads: a pool of spinning BLAS threads would hold up the processing loop.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    set_priority(0)  # for the imports, whatever it was started with
    from flimcart_firmware.config import load_config
    from flimcart_firmware.lasers.lasers_off import turn_lasers_off
    from flimcart_firmware.link import usb_gadget
    from flimcart_kernel import InputError

    try:
        if arguments.lasers_off:
            turn_lasers_off(arguments.config)
            return
        config = load_config(arguments.config)
        if arguments.check:
            print(f"{arguments.config}: every key is valid")
        elif arguments.create_gadget:
            usb_gadget.create(config.box, arguments.create_gadget)
        elif arguments.remove_gadget:
            usb_gadget.remove()
        else:
            from flimcart_firmware import daemon

            daemon.run(config)
    except InputError as error:
        sys.exit(f"flimcartd: {error}")
    except OSError as error:
        sys.exit(
            f"flimcartd: {error.filename}: {error.strerror}" if error.filename else f"flimcartd: {error}"
        )


if __name__ == "__main__":
    main()
