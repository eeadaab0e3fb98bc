import os
import sys
from functools import partial

import pytest

from flimcart_kernel import InputError
from flimcart_models.workers import in_parallel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


def numbered(number):
    if number < 0:
        raise InputError("row 4 is wrong")
    return number, os.getpid()


def test_forked_workers_give_their_results_in_order():
    numbers, processes = zip(
        *in_parallel([partial(numbered, n) for n in range(7)], 2, fork=True), strict=True
    )
    assert numbers == tuple(range(7))
    assert os.getpid() not in processes


def test_a_forked_workers_refusal_reaches_the_caller_as_it_was():
    with pytest.raises(InputError, match="row 4 is wrong"):
        list(in_parallel([partial(numbered, n) for n in (0, -1, 2)], 2, fork=True))
