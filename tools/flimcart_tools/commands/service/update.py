"""`flimcart update`"""

from pathlib import Path
from typing import Annotated

from typer import Argument


def update(
    file: Annotated[
        Path, Argument(help="A bundle (.tar.gz) or a config (.toml), signed by `flimcart sign`.")
    ],
    url: Annotated[str | None, Argument(help="The cart. By default, the one on USB.")] = None,
) -> None:
    """Install firmware or a config on a box. It is kept only if it passes the box's self-check."""
    from flimcart.client.service import Service, describe_update
    from flimcart_tools.commands.service.status import printable
    from flimcart_tools.files.output import note, progress

    kind, total_bytes, _ = describe_update(file)
    with Service(url) as box:
        with progress("Sending", total_bytes) as advance:
            attempt = box.send_update(file, advance)
        note("The box is restarting, to try it. Leave the cable in.")
        health = box.await_update(attempt)
    print(
        printable(
            f"Cart {health.serial} has kept the new {kind}, and runs firmware {health.firmware_version}."
        )
    )
    for problem in health.problems:
        note(printable(f"Still to do: {problem}"))
