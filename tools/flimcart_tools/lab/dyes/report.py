"""What `flimcart fit` prints and draws."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.edges import TrimmedFit
from flimcart_tools.lab.dyes.lifetime import DyeFit
from flimcart_tools.lab.dyes.on_kernel import kernel_lifetime_ns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORTH_A_NOTE = 0.03  # of the lifetime, or of the light
_PLOTTED_RANGE = 1e-6  # of the peak


def figures(trimmed: TrimmedFit) -> dict[str, Any]:
    """The JSON object. docs/dyes.md explains each key."""
    curves = trimmed.curves
    result = trimmed.result
    fit = result.fit
    parts = zip(fit.lifetimes_ns, fit.fractions, fit.amplitudes, strict=True)
    values = {
        "lifetime_ns": result.lifetime_ns,
        "uncertainty_ns": result.uncertainty_ns,
        "whole_mean_ns": fit.mean_ns,
        "kernel_lifetime_ns": kernel_lifetime_ns(curves, result),
        "reduced_chi_squared": result.reduced_chi_squared,
        "residual": np.std(curves.decay - fit.fitted) / (curves.decay.max() - result.floor),
        "window_ns": curves.times_ns[-1] - curves.pulse_ns,
        "floor": result.floor,
        "scatter": result.scatter,
        "shift_ns": fit.shift_ns,
        "period_ns": result.problem.excitation.period_ns,
        "left_out_at_start_ns": trimmed.cut.start_ns,
        "left_out_at_end_ns": trimmed.cut.end_ns,
    }
    components = [
        _rounded({"lifetime_ns": lifetime_ns, "fraction": fraction, "amplitude": amplitude})
        for lifetime_ns, fraction, amplitude in parts
    ]
    return _rounded(values) | {"components": components}


def summary(found: dict[str, Any]) -> str:
    """The main `figures`, in words."""
    lines = [f"lifetime_ns {found['lifetime_ns']:.3f} (standard error {found['uncertainty_ns']:.3f})"]
    lines += [
        f"  {each['lifetime_ns']:.3f} ns: {each['fraction']:.1%} of the light" for each in found["components"]
    ]
    lines.append(f"  reduced chi-squared {found['reduced_chi_squared']:.2f}")
    if found["kernel_lifetime_ns"]:
        lines.append(f"  the box's kernel gives {found['kernel_lifetime_ns']:.3f} ns")
    return "\n".join(lines)


def spoilt_edges(trimmed: TrimmedFit) -> Iterator[str]:
    """What to tell the user of each edge that was left out."""
    for which, span_ns in (("first", trimmed.cut.start_ns), ("last", trimmed.cut.end_ns)):
        if span_ns:
            yield f"the record's edge is spoilt, so its {which} {span_ns:.2g} ns are left out"


def caveats(result: DyeFit) -> Iterator[str]:
    """What the fit assumed or left out, that the user should know."""
    if result.period_inferred:
        period_ns = result.problem.excitation.period_ns
        yield f"earlier pulses' light shows, as if they were {period_ns:.3g} ns apart; --period sets that"
    if result.fit.mean_ns > (1 + _WORTH_A_NOTE) * result.lifetime_ns:
        yield f"a faint, slow tail is left out; with it the mean is {result.fit.mean_ns:.3f} ns"
    if result.scatter > _WORTH_A_NOTE:
        yield f"light as prompt as the IRF, {result.scatter:.0%} of the rest, is left out as scatter"


def plot(curves: Curves, result: DyeFit, name: str) -> "Figure":
    """The decay, the IRF and the fit on a log axis, with the residuals beneath."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    decay, residual = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    fitted = result.fit.fitted
    peak = curves.decay.max()
    irf = curves.irf * peak / curves.irf.max()
    irf_label = "IRF, less its floor (scaled)"
    decay.semilogy(curves.irf_times_ns, _positive(irf), color="0.6", linewidth=0.8, label=irf_label)
    decay.semilogy(curves.times_ns, _positive(curves.decay), ".", markersize=2.5, label="Decay")
    decay.semilogy(curves.times_ns, _positive(fitted), linewidth=1.2, label="Fit")
    lowest = max(np.nanmin(_positive(curves.decay)) / 2, peak * _PLOTTED_RANGE)
    decay.set(ylabel="Signal", ylim=(lowest, 2 * peak))
    title = f"{name}: {result.lifetime_ns:.3f} ns, reduced χ² {result.reduced_chi_squared:.2f}"
    decay.set_title(title, parse_math=False)
    decay.legend()

    sigmas = (curves.decay - fitted) / np.sqrt(curves.variance(fitted))
    reach = max(1.5 * np.quantile(np.abs(sigmas), 0.98), 4)  # the rise may be far outside
    residual.plot(curves.times_ns, sigmas, linewidth=0.6)
    residual.axhline(0, color="0.3", linewidth=0.6)
    residual.set(xlabel="Time (ns)", ylabel="Residual / noise", ylim=(-reach, reach))
    return figure


def _positive(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {name: None if value is None else float(f"{value:.6g}") for name, value in values.items()}
