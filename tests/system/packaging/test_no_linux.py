"""Every command but the emulator's loads without what only Linux has."""

import subprocess
import sys

NEED_LINUX = ("demo", "emulate", "soak")  # they start the emulator

# Libraries choose their own parts by platform, so only imports made by our code are refused.
PROGRAM = f"""
import ast, builtins, importlib, inspect, os, signal, socket, sys

POSIX = {{"fcntl", "termios", "tty", "pty", "pwd", "grp", "resource", "syslog", "gpiod"}}
usual = builtins.__import__

def guarded(name, scope=None, *rest, **named):
    importer = (scope or {{}}).get("__name__", "")
    assert not (name in POSIX and importer.startswith("flimcart")), f"{{importer}} imports {{name}}"
    return usual(name, scope, *rest, **named)

builtins.__import__ = guarded
for module, names in {{
    os: "sched_setscheduler sched_param SCHED_FIFO SCHED_OTHER nice setpriority killpg openpty O_NONBLOCK",
    signal: "SIGHUP SIGUSR1 SIGALRM SIGSTOP SIGCONT",
    socket: "AF_UNIX MSG_DONTWAIT SOCK_NONBLOCK",
}}.items():
    for name in names.split():
        delattr(module, name)

import flimcart
from flimcart_tools import cli, commands, priority

cli.build_app()
[getattr(flimcart, name) for name in flimcart.__all__]
for name in set(commands.MODULES) - set({NEED_LINUX}):
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[commands.MODULES[name]]))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node))
with priority.prompt_threads():
    pass
"""


def test_commands_load_without_linux():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
