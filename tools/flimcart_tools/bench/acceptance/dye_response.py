"""From shots on a dye of known lifetime to the impulse response of an avalanche photodiode (APD).

The shots are aligned to a fraction of a sample and averaged. A dye decays as one exponential, which a
derivative undoes, and that leaves the response. Last, the fibre's reflection is found in it and taken out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from flimcart_kernel import Sampling
from flimcart_kernel.arrays import Floats
from flimcart_kernel.tables.tables import MAX_REFLECTION
from flimcart_tools.files.lab.volts import CLIPPED, mark_clipping

_BASELINE_SAMPLES = 12  # all that a record is sure to have before its plateau
_SAMPLES_BEFORE_PEAK = 25  # that count as the pulse
_SAMPLES_AFTER_PEAK = 75
_ALIGNABLE_SNR = 5  # of one shot
_CLIPPABLE_SNR = 30  # with less light, the noise's own few levels look like flat tops
_ALIGNING_ROUNDS = 2

# Of a response
_LEAD_NS = 8.0  # before its pulse
_MAIN_NS = 12.0  # the pulse itself
_LENGTH_NS = 70.0  # from the pulse on
_TAPER_FROM = 0.7  # of the Nyquist frequency

# Of the search for the reflection
_CLEAREST_RESPONSES = 4  # that are averaged for it
_NEAR_NS = 3.0  # how far from the plateau's length its delay may be
_EARLIEST_ECHO_NS = 15.0
_DELAY_STEP_NS = 0.05
_FINEST_NS = 0.6  # the detail that it is recognised by lies between these two widths
_BROADEST_NS = 2.0


class MeanRecord(NamedTuple):
    volts: Floats  # less the offset
    noise_v: float
    clipped: bool

    @property
    def peak_v(self) -> float:
        return float(self.volts.max())

    @property
    def area(self) -> float:
        """The pulse's area in volt samples. The rest of the record would add only the offset's error."""
        peak = int(self.volts.argmax())
        return float(self.volts[max(peak - _SAMPLES_BEFORE_PEAK, 0) : peak + _SAMPLES_AFTER_PEAK].sum())

    @property
    def snr(self) -> float:
        return self.peak_v / self.noise_v


def mean_record(counts: NDArray[np.int16], sampling: Sampling, *, align: bool) -> MeanRecord:
    """The mean of [shot, sample] counts. `align` takes out the jitter between laser and sample clock."""
    marked = counts.copy()
    mark_clipping(marked)
    shots_v = counts * sampling.volts_per_count
    noise_v = max(float(shots_v[:, :_BASELINE_SAMPLES].std()), sampling.volts_per_count / 4)
    mean_v = shots_v.mean(axis=0)
    error_v = noise_v / np.sqrt(len(counts))
    offset_v = mean_v[:_BASELINE_SAMPLES].mean()
    if align and np.ptp(mean_v) > _ALIGNABLE_SNR * noise_v:
        mean_v = _aligned_mean(shots_v - offset_v) + offset_v
    clipped = np.ptp(mean_v) > _CLIPPABLE_SNR * noise_v and marked.max() == CLIPPED
    return MeanRecord(mean_v - offset_v, float(error_v), bool(clipped))


def impulse_responses(
    decays_v: Floats, lifetime_ns: float, pulse_ns: float, echo_ns: float | None, sample_ns: float
) -> Floats:
    """A response for each row of `decays_v`: one channel's mean decays less background, the clearest last.

    A decay y is the response convolved with exp(−t/τ), so the response is y + τ·dy/dt. The reflection,
    about `echo_ns` after the pulse, is taken out: it belongs to the probe, and each case measures its own.
    """
    samples = decays_v.shape[1]
    first = max(round((pulse_ns - _LEAD_NS) / sample_ns), 1)
    # With the plateau gone, all before the pulse is baseline. An offset left here would pass for a slow tail.
    decays_v = decays_v - decays_v[:, :first].mean(axis=1, keepdims=True)
    # Mirroring leaves no step at the record's end to ring.
    spectra = np.fft.rfft(np.hstack([decays_v, decays_v[:, ::-1]]))
    per_ns = np.fft.rfftfreq(2 * samples, sample_ns)
    # The derivative raises the noise most near the Nyquist frequency, where a response has nothing.
    into_taper = np.clip((per_ns / per_ns[-1] - _TAPER_FROM) / (1 - _TAPER_FROM), 0, 1)
    taper = np.cos(np.pi / 2 * into_taper) ** 2
    responses = np.fft.irfft(spectra * taper * (1 + 2j * np.pi * per_ns * lifetime_ns))[:, :samples]
    length = round((_LEAD_NS + _LENGTH_NS) / sample_ns)
    responses = responses[:, first : first + length]
    gain, delay = _reflection(responses[-_CLEAREST_RESPONSES:].mean(axis=0), echo_ns, sample_ns)
    return responses - gain * _delayed(responses, np.array(delay))


def _aligned_mean(shots_v: Floats) -> Floats:
    """The shots' mean, each shifted to match it. Its lag is its projection on the mean's slope."""
    spectra = np.fft.rfft(shots_v)
    per_sample = 2j * np.pi * np.fft.rfftfreq(shots_v.shape[1])
    lags = np.zeros(len(spectra))
    for _ in range(_ALIGNING_ROUNDS):
        shifted = spectra * np.exp(per_sample * lags[:, None])
        slope = per_sample * shifted.mean(axis=0)
        lags -= (shifted @ slope.conj()).real / np.vdot(slope, slope).real
        lags -= lags.mean()
    return np.fft.irfft((spectra * np.exp(per_sample * lags[:, None])).mean(axis=0), shots_v.shape[1])


def _delayed(curves: Floats, delays: Floats) -> Floats:
    """The curves, later by any fraction of a sample. They are padded, so that nothing wraps round."""
    samples = curves.shape[-1]
    phases = np.exp(-2j * np.pi * delays[..., None] * np.fft.rfftfreq(2 * samples))
    return np.fft.irfft(np.fft.rfft(curves, 2 * samples) * phases)[..., :samples]


def _reflection(response: Floats, echo_ns: float | None, sample_ns: float) -> tuple[float, float]:
    """The gain and the delay in samples of the pulse's copy. The response's own slow tail is filtered off."""
    main = np.where(np.arange(len(response)) * sample_ns < _LEAD_NS + _MAIN_NS, response, 0)
    sharp = gaussian_filter1d(main, _FINEST_NS / sample_ns) - gaussian_filter1d(
        main, _BROADEST_NS / sample_ns
    )
    latest_ns = len(response) * sample_ns - _LEAD_NS - _NEAR_NS
    earliest_ns = _EARLIEST_ECHO_NS
    if echo_ns:
        earliest_ns = max(earliest_ns, echo_ns - _NEAR_NS)
        latest_ns = min(latest_ns, echo_ns + _NEAR_NS)
    delays = np.arange(earliest_ns, latest_ns, _DELAY_STEP_NS) / sample_ns
    if not delays.size:
        return 0.0, 0.0
    gains = _delayed(sharp, delays) @ (response - main) / (sharp @ main)
    return float(np.clip(gains.max(), 0, MAX_REFLECTION)), float(delays[gains.argmax()])
