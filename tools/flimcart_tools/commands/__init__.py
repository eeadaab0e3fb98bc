"""The `flimcart` subcommands: a folder for each heading of `flimcart --help`, and a module for each command.

A command's module has a function of the same name. `flimcart --help` imports every module here, so heavy
libraries are imported inside the function.
"""

from typing import NamedTuple


class Group(NamedTuple):
    heading: str
    folder: str
    commands: tuple[str, ...]


# As `flimcart --help` lists them: by user, and then in the order of use.
GROUPS = (
    Group("Try it, with no hardware", "trial", ("demo", "emulate")),
    Group(
        "Run a case", "case", ("check", "view", "record", "render", "report", "anonymise", "bridge", "serve")
    ),
    Group(
        "Analyse and train, in a lab",
        "lab",
        ("analyze", "fit", "label", "cohort", "evaluate", "train", "describe"),
    ),
    Group(
        "Set up and service a cart",
        "service",
        ("doctor", "status", "logs", "calibrate", "upload", "sign", "update"),
    ),
    Group("Prove a cart on the bench", "proving", ("selftest", "waveforms", "soak", "beam")),
    Group("Measure this software", "software", ("speed", "bench", "videobench")),
)

# The module of each command, by the command's name.
MODULES = {name: f"{__name__}.{group.folder}.{name}" for group in GROUPS for name in group.commands}
