"""`flimcart soak`"""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flimcart_tools.files.writing.outputs import Outputs, Overwrite

_BYTES_PER_MINUTE = 80_000_000  # of raw shots, at most


def soak(
    out: Annotated[Path, Option(help="The folder for the recording and the report.")],
    scenario: Annotated[Path | None, Argument(help="The emulator's TOML file: see docs/bench.md.")] = None,
    minutes: Annotated[float, Option(min=0.05, max=110)] = 30.0,
    fault_every_s: Annotated[float | None, Option(min=1, help="Inject faults at random, this often.")] = None,
    seed: Annotated[int | None, Option(help="Chooses the faults, the tissue and the noise.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Record a long case on the emulator, and check that nothing is lost, leaks or slows down."""
    from flimcart_kernel import InputError
    from flimcart_tools.bench.acceptance.report import Report
    from flimcart_tools.bench.acceptance.soak import random_faults, run_soak
    from flimcart_tools.bench.acceptance.soak_checks import judge, plot
    from flimcart_tools.bench.emulator.operation.scenario import load_scenario
    from flimcart_tools.files.output import progress
    from flimcart_tools.files.writing.kinds import irreplaceable

    wanted = load_scenario(scenario, seed=seed)
    seconds = 60 * minutes
    if fault_every_s:
        faults = (*wanted.fault, *random_faults(seconds, fault_every_s, wanted.seed))
        wanted = wanted.model_copy(update={"fault": faults})
    outputs = Outputs("soak", [scenario, *wanted.inputs], overwrite=overwrite)
    report = Report(outputs, out, "interruptions")
    recording = outputs.claim(out / "case.flimrec", irreplaceable)
    if shutil.disk_usage(out).free < minutes * _BYTES_PER_MINUTE:
        raise InputError(f"{out}: the recording needs {minutes * _BYTES_PER_MINUTE / 1e9:.1f} GB free")
    with progress("Seconds", round(seconds)) as advance:
        outcome = run_soak(wanted, seconds, recording.path, advance)
    facts: dict[str, object] = {
        "simulated": True,
        "seed": wanted.seed,
        "faults": len(wanted.fault),
        "scans": outcome.scans,
        "interruptions": dict(outcome.interruptions),
        "point_statuses": dict(outcome.statuses),
    }
    if not report.write(f"Soak of {minutes:g} minutes (simulated)", facts, judge(outcome), plot(outcome)):
        raise Exit(1)
