"""The simulated figures of docs/figures/dyes.md: `python -m flimcart_tools.lab.dyes.benchmark`."""

import numpy as np
from threadpoolctl import threadpool_limits

from flimcart_kernel import InputError, Kernel, Settings, fit_reflection
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.output import print_table
from flimcart_tools.lab.analysis.blocks import Shots
from flimcart_tools.lab.analysis.decays import channel_fits
from flimcart_tools.lab.analysis.exponential_fits import fit_exponentials
from flimcart_tools.lab.dyes.curves import Record
from flimcart_tools.lab.dyes.edges import fit_record
from flimcart_tools.lab.dyes.soundness import require_sound
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.dye_decays import troubled_decay
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import SimulatedCart

FRESH_SEEDS = range(4000, 4200)  # the fit's constants were chosen on lower seeds

_FAST_RATIO = 0.35  # the simulator's fast lifetime, over the mean
_PEAK_V = 0.8  # which gives 55 dB
_GAIN = 24
_TRIAL_BRIGHTNESS = 0.1  # at which the peak is measured
_TRIAL_SHOTS = 64


def dye_errors(seeds: range) -> tuple[Floats, Floats]:
    """Each simulated decay's error and stated standard error, over its lifetime. Refusals are left out."""
    errors = []
    stated = []
    for seed in seeds:
        made, _ = troubled_decay(seed)
        try:
            trimmed = fit_record(Record(made.times_ns, made.decay, made.irf))
            require_sound(trimmed.curves, trimmed.result)
        except InputError:
            continue
        errors.append(abs(trimmed.result.lifetime_ns / made.lifetime_ns - 1))
        stated.append(trimmed.result.uncertainty_ns / made.lifetime_ns)
    return np.array(errors), np.array(stated)


def two_components(mean_ns: float, fast_fraction: float, points: int) -> tuple[Floats, Floats, float]:
    """The true fast and slow lifetimes and fast fraction; those fitted, with the reduced χ²; and the SNR."""
    cart = SimulatedCart(parametric_calibration(), Optics(), seed=1)
    control_v = np.tile([each.control_v_for(_GAIN) for each in cart.calibration.detectors], (points, 1))
    trial = cart.pulses.fire(mean_ns, _TRIAL_BRIGHTNESS, control_v[0], _TRIAL_SHOTS, fast_fraction).mean(
        axis=1
    )
    brightness = _TRIAL_BRIGHTNESS * _PEAK_V / (np.ptp(trial, axis=1) * cart.sampling.volts_per_count)
    counts = np.array(
        [cart.pulses.fire(mean_ns, brightness, v, fast_fraction=fast_fraction) for v in control_v]
    )
    kernel = Kernel(fit_reflection(cart.tables(Settings()), counts, control_v))
    fits = [
        fit_exponentials(each, 2)
        for _, each in channel_fits(Shots(kernel, cart.calibration, counts, control_v))
    ]
    fast_ns = _FAST_RATIO * mean_ns
    true = np.array([fast_ns, (mean_ns - fast_fraction * fast_ns) / (1 - fast_fraction), fast_fraction])
    found = np.array([(*fit.lifetimes_ns, fit.fractions[0], fit.reduced_chi_squared) for fit in fits])
    return true, found, float(np.median(kernel.process_many(counts, control_v).snr_db))


def main() -> None:
    rows = [["Fast ns", "Slow ns", "Fast fraction", "SNR dB", "Reduced chi2"]]
    for mean_ns, fraction in ((2, 0.3), (4, 0.1), (4, 0.3), (4, 0.5), (7, 0.3)):
        true, found, snr_db = two_components(mean_ns, fraction, 100)
        errors = np.sqrt(np.mean((found[:, :3] - true) ** 2, axis=0))
        cells = [f"{value:.2f} ± {error:.3f}" for value, error in zip(true, errors, strict=True)]
        rows.append([*cells, f"{snr_db:.1f}", f"{np.median(found[:, 3]):.2f}"])
    print_table("Two exponentials, simulated: the truth ± the RMS error", rows)
    errors, stated = dye_errors(FRESH_SEEDS)
    median, most, worst = np.quantile(errors, [0.5, 0.95, 1])
    print(f"Of {len(FRESH_SEEDS)} simulated dye decays, {len(FRESH_SEEDS) - len(errors)} were refused.")
    for multiple in (1, 2, 3):
        print(f"{np.mean(errors < multiple * stated):.0%} were within {multiple} standard error(s).")
    print(f"{(errors > 0.05).sum()} were over 5% off.")
    print(f"Median {median:.1%}, 95% within {most:.1%}, worst {worst:.1%}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
