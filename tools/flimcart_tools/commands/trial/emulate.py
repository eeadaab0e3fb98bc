"""`flimcart emulate`"""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.files.writing.outputs import Output, Outputs, Overwrite


def emulate(
    scenario: Annotated[Path | None, Argument(help="A TOML file: see docs/bench.md.")] = None,
    events: Annotated[Path | None, Option(help="Write emission and firmware events as JSON lines.")] = None,
    video: Annotated[Path | None, Option(help="Footage to scan, in place of a generated cavity.")] = None,
    detectors: Annotated[list[Path] | None, Option(help="The lab's .mat file for each channel.")] = None,
    model: Annotated[Path | None, Option(help="A model in place of the demo's.")] = None,
    seed: Annotated[int | None, Option(help="Chooses the tissue and the noise.")] = None,
    port: Annotated[int | None, Option(help="Of the loopback socket; by default, any free one.")] = None,
    stereo: Annotated[
        Path | None,
        Option(metavar="FILE", help="Give the host both eyes, and write their calibration here, as YAML."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the real firmware on an emulated cart until Ctrl-C. It prints its URL, then its video's."""
    from flimcart_tools.bench.emulator.launcher import Emulator
    from flimcart_tools.bench.emulator.operation.scenario import load_scenario
    from flimcart_tools.files.output import note
    from flimcart_tools.files.writing.kinds import table_headed
    from flimcart_tools.simulation.video.host_picture import stereo_calibration

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    wanted = load_scenario(
        scenario,
        video=video,
        detectors=detectors or None,
        model=model,
        seed=seed,
        port=port,
        stereo=True if stereo else None,
    )
    outputs = Outputs("emulate", [scenario, *wanted.inputs], overwrite=overwrite)
    calibration = outputs.claim(stereo, _simulated_calibration) if stereo else None
    if events:
        outputs.claim(events, table_headed(r'\{"monotonic_s": .*'))
    with suppress(KeyboardInterrupt), Emulator(wanted, events) as emulator:
        if calibration:
            calibration.write_bytes(stereo_calibration(emulator.size).encode())
        print(emulator.url, flush=True)
        if emulator.video_url:
            print(emulator.video_url, flush=True)
        note(f"A simulated cart is running, until Ctrl-C. It also answers at {emulator.socket_url}")
        if emulator.video_url:
            note(f"To look at it: flimcart view {emulator.url} --video {emulator.video_url}")
        emulator.wait()


def _simulated_calibration(output: Output) -> bool:
    """Whether the file is an emulator's. A real endoscope's is never replaced unasked."""
    with output.path.open("rb") as file:
        return b"\nsimulated: 1\n" in file.read(64)
