"""Runs each piece of the benchmark in a process of its own, and gives what a command used.

Linux starts a child's peak memory at its parent's. So the parent does no heavy work, and stays small.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar, TypeVarTuple

from flimcart_kernel import InputError

_ROUNDS = 3

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class Usage(NamedTuple):
    """What a command used, from Python's start to its exit."""

    cpu_s: float  # of all its threads
    peak_mb: float


def run_python(code: str, *arguments: str | Path) -> Usage:
    """Runs `code` in a new interpreter. Raises InputError, with its last words, if it fails."""
    command = [sys.executable, "-c", code, *arguments]
    # Compiling a library takes longer than its work here, and an ordinary install does that only once.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        complaints = process.stderr.read().strip()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        last_line = complaints.rpartition("\n")[2].removeprefix("flimcart: ")
        raise InputError(f"a timed command failed with status {process.returncode}: {last_line}")
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def run_flimcart(*arguments: str | Path) -> Usage:
    """Runs the `flimcart` command, as `run_python` does."""
    return run_python("from flimcart_tools.cli import main; main()", *arguments)


def quickest(*commands: Callable[[], Usage]) -> list[Usage]:
    """Each command's quickest of a few runs, which they take in turn.

    A first run may compile its libraries and read its files from disk, and any run may meet a busy machine.
    """
    rounds = [[command() for command in commands] for _ in range(_ROUNDS)]
    return [min(runs, key=lambda used: used.cpu_s) for runs in zip(*rounds, strict=True)]


def in_own_process(function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Calls a module's function in a new interpreter, which has no memory left over from other work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
