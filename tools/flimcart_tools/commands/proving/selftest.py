"""`flimcart selftest`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def selftest(
    url: Annotated[str, Argument(help="The cart's URL. By default, the one cart on USB.")] = "usb:",
    dye_ns: Annotated[list[float] | None, Option(help="The dye's lifetime, or one for each channel.")] = None,
    seconds: Annotated[float, Option(min=1, max=240, help="Length of the scan.")] = 10.0,
    max_error_ns: Annotated[float, Option(min=0, help="Of each channel's mean lifetime.")] = 0.1,
    max_latency_ms: Annotated[float, Option(min=0, help="At the 99th percentile.")] = 10.0,
    max_video_delay_ms: Annotated[float, Option(min=0)] = 250.0,
    video: Annotated[bool, Option(help="Whether the cart has a video tap to check.")] = True,
    out: Annotated[
        Path | None, Option(help="The report's folder. By default it is named by the time.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Accept a cart on a dye standard. It counts as a dye check, and exits with 1 if anything fails."""
    from flimcart_tools import prompts
    from flimcart_tools.bench.acceptance.report import Report
    from flimcart_tools.bench.acceptance.selftest_checks import SelftestLimits, judge, plot
    from flimcart_tools.bench.acceptance.selftest_run import Gag, gather

    out = out or Path(time.strftime("selftest-%Y%m%d-%H%M%S"))
    gag = Gag(url)
    with gag.connect() as cart:
        info = cart.info
        lifetimes_ns = prompts.dye_lifetimes(cart, dye_ns)
        prompts.confirm_laser(cart)
        report = Report(Outputs("selftest", overwrite=overwrite), out, "serial")
        evidence = gather(cart, gag, seconds, lifetimes_ns)
        status = cart.status
    video_ms = max_video_delay_ms if video else None
    limits = SelftestLimits(lifetimes_ns, info.shot_rate_hz, max_error_ns, max_latency_ms, video_ms)
    facts: dict[str, object] = {
        "simulated": status.simulated,
        "time": time.strftime("%Y-%m-%d %H:%M:%S %z"),
        "serial": info.serial,
        "firmware_version": info.firmware_version,
        "simd": info.simd,
        "calibration_sha256": status.calibration_sha256,
    }
    title = f"Self-test of {info.serial}{' (simulated)' if status.simulated else ''}"
    if not report.write(title, facts, judge(evidence, limits), plot(evidence, limits)):
        raise Exit(1)
