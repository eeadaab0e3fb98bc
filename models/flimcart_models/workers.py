"""Worker processes that end when their parent does, even if it is killed.

A fresh process takes seconds to load SciPy and scikit-learn, which is longer than most tasks here take. So on
Linux the workers are forked where the caller allows it: they start at once, and inherit their tasks' arrays.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs

_WATCH_PERIOD_S = 0.5

Result = TypeVar("Result")

_inherited_tasks: list[Callable[[], Any]] = []  # only a forked worker has any


def in_parallel(tasks: Iterable[Callable[[], Result]], jobs: int, *, fork: bool = False) -> Iterator[Result]:
    """Runs the tasks in up to `jobs` processes, or with -1 one for each core, and gives results in order.

    Give `fork` only for tasks that use neither Polars nor OpenCV, whose threads a forked process lacks.
    """
    listed = list(tasks)
    workers = min(effective_n_jobs(jobs), len(listed))
    if workers <= 1:
        return (task() for task in listed)
    if fork and sys.platform == "linux":
        return _in_forks(listed, workers)
    return _in_fresh_processes(listed, workers)


def _in_fresh_processes(tasks: list[Callable[[], Result]], workers: int) -> Iterator[Result]:
    pool = Parallel(workers, return_as="generator", initializer=_end_with, initargs=(os.getpid(),))
    yield from pool(delayed(task)() for task in tasks)


def _in_forks(tasks: list[Callable[[], Result]], workers: int) -> Iterator[Result]:
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _start_fork, (os.getpid(), tasks)) as pool:
        yield from pool.map(_run_inherited, range(len(tasks)))


def _start_fork(parent: int, tasks: list[Callable[[], Any]]) -> None:
    _inherited_tasks[:] = tasks
    # Ctrl-C reaches the parent too, which reports it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The thread of the parent's progress bar may have held the old stream's lock when it forked.
    sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115
    _end_with(parent)


def _run_inherited(index: int) -> Any:
    return _inherited_tasks[index]()


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_PERIOD_S)
        os._exit(1)

    # On Windows an orphan keeps its parent's number, and a launcher may stand between the two.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
