"""`flimcart logs`"""

import time
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.commands.service.status import printable

_FOLLOW_PERIOD_S = 0.5


def logs(
    url: Annotated[str | None, Argument(help="The cart. By default, the one on USB.")] = None,
    lines: Annotated[int | None, Option("--lines", "-n", min=1, help="Only the newest lines.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on printing, until Ctrl-C.")] = False,
) -> None:
    """Print a box's log, from before its last restart too. Times are in UTC, by the box's clock."""
    from flimcart.client.service import Service

    with Service(url) as box, suppress(KeyboardInterrupt):
        log = box.log()
        new = log.lines[-lines:] if lines else log.lines
        while True:
            for line in new:
                print(printable(line), flush=True)
            if not follow:
                return
            time.sleep(_FOLLOW_PERIOD_S)
            log = box.log(log.end)
            new = log.lines
