"""Entry point of the `flimcart` command."""

import importlib
import pkgutil
import sys

import typer

from flimcart.errors import FlimcartError
from flimcart_kernel.errors import InputError
from flimcart_tools import commands


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Run, study and test a FLIm cart. Research software, not a medical device.")(
        lambda: None
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main() -> None:
    try:
        build_app()()
    except (InputError, FlimcartError) as error:
        sys.exit(f"flimcart: {error}")
    except OSError as error:
        sys.exit(f"flimcart: {error.filename}: {error.strerror}" if error.filename else f"flimcart: {error}")
