"""Entry point of the `flimcart` command."""

import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from flimcart.errors import FlimcartError
from flimcart_tools import commands

# Each library that NumPy or SciPy may be built on reads one of these as it loads.
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# New objects between two searches for cycles. At Python's 700, the searches take a tenth of the start-up.
_OBJECTS_A_COLLECTION = 10_000
# `analyze` makes no cycles, and no live case waits on a long search. Its libraries have a third of this many.
_OBJECTS_A_COLLECTION_IN_ANALYZE = 300_000


class Command(TyperCommand):
    """Lets an option that takes a list be followed by all of its values: `--detectors A B C`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for option in self.params if option.multiple for name in option.opts}
        spread: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word
            elif option in lists and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"flimcart {metadata.version('flimcart')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    """Run, study and test a FLIm cart. Research software, not a medical device."""


def build_app(only: str | None = None) -> typer.Typer:
    """The command line, with every command or, so that it starts sooner, with `only` that one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for group in commands.GROUPS:
        for name in group.commands:
            if only not in (None, name):
                continue
            module = importlib.import_module(commands.MODULES[name])
            settings = getattr(module, "CONTEXT_SETTINGS", None)
            register = app.command(cls=Command, rich_help_panel=group.heading, context_settings=settings)
            register(getattr(module, name))
    return app


def _tune_process(command: str | None) -> None:
    """Call it before NumPy is loaded."""
    # The matrices here are small, and BLAS threads only fight over them.
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
    # Polars' allocator would keep a long table's text for seconds after it is freed: a fifth of the peak.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    gc.set_threshold(_OBJECTS_A_COLLECTION_IN_ANALYZE if command == "analyze" else _OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)  # nothing is gained by looking for cycles while the process ends


def main() -> None:
    first_word = sys.argv[1] if len(sys.argv) > 1 else None
    command = first_word if first_word in commands.MODULES else None
    _tune_process(command)
    from flimcart_kernel.errors import InputError  # it loads NumPy

    logging.basicConfig(format="flimcart: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no α or χ
        sys.stdout.reconfigure(errors="backslashreplace")
    # A shell starts a background job with SIGINT ignored, and it must still stop the lasers.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        build_app(command)()
    except InputError as error:
        sys.exit(f"flimcart: {error}")
    except FlimcartError as error:
        sys.exit(f"flimcart: {error.worded({})}")  # Python's calls are of no use here
    except ModuleNotFoundError as error:
        if error.name not in ("termios", "fcntl", "pwd"):
            raise
        sys.exit("flimcart: the emulator needs Linux: run it under WSL2, and connect to its tcp: URL")
    except OSError as error:
        sys.exit(f"flimcart: {error.filename}: {error.strerror}" if error.filename else f"flimcart: {error}")
