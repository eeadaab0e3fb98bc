"""Entry point of the `flimcart` command."""

import importlib
import io
import logging
import signal
import sys
from importlib import metadata
from typing import Annotated, Any

import typer
from threadpoolctl import threadpool_limits
from typer.core import TyperCommand

from flimcart.errors import FlimcartError
from flimcart_kernel.errors import InputError
from flimcart_tools import commands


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
        print(f"flimcart {metadata.version('flimcart')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    """Run, study and test a FLIm cart. Research software, not a medical device."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for group in commands.GROUPS:
        for name in group.commands:
            module = importlib.import_module(commands.MODULES[name])
            settings = getattr(module, "CONTEXT_SETTINGS", None)
            app.command(cls=Command, rich_help_panel=group.heading, context_settings=settings)(
                getattr(module, name)
            )
    return app


def main() -> None:
    logging.basicConfig(format="flimcart: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no α or χ
        sys.stdout.reconfigure(errors="backslashreplace")
    # A shell starts a background job with SIGINT ignored, and it must still stop the lasers.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        # The matrices here are small, and BLAS threads only fight over them.
        with threadpool_limits(1):
            build_app()()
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
