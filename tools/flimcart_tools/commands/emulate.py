"""`flimcart emulate`"""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def emulate(
    events: Annotated[
        Path | None, typer.Option(help="Write emission and firmware events as JSON lines.")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(help="Footage to scan, in place of a generated cavity.")
    ] = None,
    detectors: Annotated[
        tuple[Path, Path, Path] | None, typer.Option(help="The lab's .mat file for each channel.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A model in place of the demo's.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the tissue and the noise.")] = 0,
) -> None:
    """Run the real firmware on an emulated cart until Ctrl-C. It prints its URL, then its video's."""
    from flimcart_tools.emulator.launcher import Emulator
    from flimcart_tools.emulator.scenario import Scenario

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scenario = Scenario(video=video, detectors=detectors or (), model=model, seed=seed)
    with suppress(KeyboardInterrupt), Emulator(scenario, events) as emulator:
        print(emulator.url, emulator.video_url, sep="\n", flush=True)
        print(
            "A simulated cart is running, until Ctrl-C. Those are its URL and its video. To look at it:\n"
            f"  flimcart view {emulator.url} --video {emulator.video_url}",
            file=sys.stderr,
        )
        emulator.wait()
