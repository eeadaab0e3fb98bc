"""`flimcart status`"""

from typing import Annotated

from typer import Argument, Exit, Option


def status(
    url: Annotated[str | None, Argument(help="The cart. By default, the one on USB.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show a box's state, and what is wrong with it. Exits with 1 if anything is. Fires no laser."""
    import dataclasses
    import json

    from flimcart.client.service import Service

    with Service(url) as box:
        health = box.health()
    rows = [
        ("cart", health.serial),
        ("firmware", health.firmware_version),
        ("state", health.state.replace("_", " ")),
    ]
    rows += [(fact.name, fact.value) for fact in health.facts]
    update = health.update
    if update:
        because = f", because {update.detail}" if update.detail else ""
        rows.append(("last update", update.outcome.replace("_", " ") + because))
    rows += [("PROBLEM", problem) for problem in health.problems]
    if as_json:
        report = dataclasses.asdict(health)
        del report["request"]
        print(json.dumps(report, indent=2))
    else:
        for name, value in rows:
            print(printable(f"{name:14}{value}"))
    raise Exit(1 if health.problems else 0)


def printable(text: str) -> str:
    """The text with no control characters: a box may quote a file, and must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
