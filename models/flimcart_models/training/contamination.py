"""Keeps cancer that lies among the healthy labels from being learnt as a kind of healthy tissue.

Labels are carried over from sections with an error of a millimetre or more, so a little cancer labelled
healthy is usual. A mixture gives it a kind of its own, and that kind would then explain every cancer away.
So a small kind that lies the way of cancer is dropped. With no cancer labels, that is the assumed cancer.
"""

from collections.abc import Sequence

import numpy as np

from flimcart_findings.points import Mask
from flimcart_findings.rule import LIKE_CANCER_COSINE, cosines
from flimcart_kernel.arrays import Floats

# The measured specimen's mass against its mucosa, for each channel. A fourth has a token contrast.
_ASSUMED_SHORTER = np.array([0.2, 0.1, 0.03, 0.01])  # as shares of the lifetimes
_ASSUMED_LOG_LIGHT = np.array([-0.24, 0.0, 0.11, 0.0])

# With no direction to search in, a burn that is dropped is flagged in every scan, so the test is stricter.
_UNDIRECTED_COSINE = 0.85
_MOST_CONTAMINATION = 0.2  # of the healthy points: any more is healthy tissue that is like cancer


def assumed_shortening(channels: Sequence[int]) -> Floats:
    """The share of each of these channels' lifetimes that cancer is assumed to take off."""
    return _ASSUMED_SHORTER[list(channels)]


def assumed_log_light(channels: Sequence[int]) -> Floats:
    """What cancer is assumed to add to the natural log of each of these channels' light."""
    return _ASSUMED_LOG_LIGHT[list(channels)]


def is_contamination(centres: Floats, shares: Floats, contrast: Floats, *, directed: bool) -> Mask:
    """Which healthy kinds to drop. Their `centres` and cancer's `contrast` are whitened."""
    least_cosine = LIKE_CANCER_COSINE if directed else _UNDIRECTED_COSINE
    like_cancer = cosines(centres, contrast) > least_cosine
    if shares[like_cancer].sum() > _MOST_CONTAMINATION:
        return np.zeros(len(centres), bool)
    return like_cancer
