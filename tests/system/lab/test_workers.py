import subprocess
import sys
from pathlib import Path

import pytest

from support.live_cart import wait_for

PARENT = """
import os, sys, time
from flimcart_models.workers import in_parallel

def work():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)

list(in_parallel([work, work], 2, fork=sys.argv[1] == "forked"))
"""


def is_running(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return False
    return state != "Z"


@pytest.mark.parametrize("kind", ["forked", "fresh"])
def test_workers_end_with_a_parent_that_is_killed(kind):
    with subprocess.Popen([sys.executable, "-c", PARENT, kind], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        assert all(map(is_running, workers))
        parent.kill()
    wait_for(lambda: not any(map(is_running, workers)))
