"""`flimcartd --lasers-off`, for after a crash. It loads no more than it needs, so that it is quick."""

import time
from contextlib import closing
from pathlib import Path

from flimcart_firmware.configuration.config import OPTICS, choose_driver
from flimcart_firmware.configuration.toml_file import salvage_toml
from flimcart_kernel import InputError


def turn_lasers_off(config_path: Path) -> None:
    """Shut the gate, rest the gain and power both lasers down. Raises InputError with all that failed.

    Neither a part that fails nor a mistake elsewhere in the file keeps the others from being tried.
    """
    tables = salvage_toml(config_path)
    if "bench" in tables:  # it has no laser
        return
    problems = []
    for table in OPTICS:
        try:
            with closing(choose_driver(table, tables.get(table)).open(time.monotonic_ns)) as driver:
                if table.endswith("laser"):
                    driver.power_down()
        except Exception as error:
            problems.append(str(error))
    if problems:
        raise InputError("; ".join(problems))
