import subprocess
import sys
from pathlib import Path

from support.live_cart import wait_for

PARENT = """
import os, time
from joblib import delayed
from flimcart_models.workers import in_parallel

def work():
    print(os.getpid(), flush=True)
    time.sleep(60)

list(in_parallel([delayed(work)() for _ in range(2)], 2))
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_workers_end_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        assert all(map(is_running, workers))
        parent.kill()
    wait_for(lambda: not any(map(is_running, workers)))
