"""What a model knows that the finding needs. It is stored in the model, and the cart sends it to the host."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from flimcart_findings.points import SCORE, Floats, log_light_of

# It rises with each change to the search that a model's thresholds would have to be set again for.
REVISION = 1
WINDOW_HALVES = (1, 2, 3, 5, 8, 12, 18, 27)  # cells from a window's middle to its edge: 12 to 220 px across

LIKE_CANCER_COSINE = 0.7  # from which a departure points the way of the contrast
HEALTHY_SCORE = -0.4  # about the mean score of healthy tissue
ASSUMED_SCORE = 1.5  # of cancer, where no labels say
_STORED_DIGITS = 4
_VARIANCE_TERMS = 4  # see `Windows.terms`
_REFERENCE_CHANNEL = 1  # shares of the light are over the second channel's

# The stand-in rule of a model that brings none, which reads its scores alone.
_OLD_THRESHOLD = 0.55  # on a neighbourhood's mean score, where the model has no threshold either
_MOST_OLD_THRESHOLD = 1e6
_OLD_SPREAD = 4.0  # standard deviations from healthy tissue to that threshold
_OLD_SUSPICIOUS = 4.6
_OLD_DOUBTFUL = 4.2
_OLD_TEXTURES = (6.0, 3.6, 2.4, 1.45, 1.0, 0.85, 0.85, 0.85)  # the variance of each size of window
_OLD_CONSTANT_TERM = 0.85


class Features(NamedTuple):
    """What the rule reads of a point.

    These are the lifetimes of `channels`, which count from 0, and with `shares` the log of each one's light
    over the second's. With no channels, the point's score is all that is read.
    """

    channels: tuple[int, ...] = ()
    shares: bool = False

    @property
    def dimensions(self) -> int:
        """How many features there are."""
        shares = len(self.channels) - 1 if self.shares else 0
        return self.always_known + shares

    @property
    def always_known(self) -> int:
        """How many of the features, from the first, every called point has."""
        return len(self.channels) or 1

    def of(self, readings: Floats) -> Floats:
        """The features of some rows of `Points.readings`, along the last axis."""
        if not self.channels:
            return readings[..., [SCORE]]
        lifetimes_ns = readings[..., list(self.channels)]
        if not self.shares:
            return lifetimes_ns
        log_light = log_light_of(readings)
        reference = self.channels[_REFERENCE_CHANNEL]
        others = [*self.channels[:_REFERENCE_CHANNEL], *self.channels[_REFERENCE_CHANNEL + 1 :]]
        shares = log_light[..., others] - log_light[..., [reference]]
        return np.concatenate([lifetimes_ns, shares], axis=-1)


@dataclass(frozen=True, eq=False)
class Rule:
    """Healthy tissue, cancer's contrast and two thresholds.

    Vectors are whitened: their unit is a standard deviation of the commonest tissue within one patient.

    Attributes:
        centre, whitening: a whitened point is (features − centre) @ whitening.
        between: the covariance of patients' healthy levels. Zero holds every patient to the centre.
        kinds, kind_shares: the healthy kinds of tissue, such as burns and fat, the commonest first.
        contrast: from healthy tissue to cancer.
        directed: whether to search along the contrast. If not, anything new is searched for.
        assumed: in words, the contrast that the limit assumes, where no labels gave one.
        spectrum: healthy tissue's log light in each channel, less their mean. It is empty if unknown.
        noise: the median squared step from one point to the next. Zero takes every scan to be as usual.
        carry: for each window size, the share of the surround's departure that its middle has too.
        textures: for each size, the covariance of what is then left in healthy tissue.
        variance_terms: for each size, how that grows where points are few. See `Windows.terms`.
        usual_spread: for each size, the median of `Evidence`'s spread. Zero ignores the scan's own.
        suspicious, doubtful: thresholds on a place's strength.

    Raises:
        ValueError: if an array has the wrong shape or is not finite, or a spread or threshold is impossible.
    """

    features: Features
    centre: Floats
    whitening: Floats
    between: Floats
    kinds: Floats
    kind_shares: Floats
    contrast: Floats
    directed: bool
    assumed: str | None
    spectrum: Floats
    noise: float
    carry: Floats
    textures: Floats
    variance_terms: Floats
    usual_spread: Floats
    suspicious: float
    doubtful: float

    def __post_init__(self) -> None:
        count = self.features.dimensions
        sizes = len(WINDOW_HALVES)
        kinds = len(self.kinds)
        shapes = {
            "centre": (count,),
            "whitening": (count, count),
            "between": (count, count),
            "kinds": (kinds, count),
            "kind_shares": (kinds,),
            "contrast": (count,),
            "spectrum": (self.spectrum.size,),
            "carry": (sizes,),
            "textures": (sizes, count, count),
            "variance_terms": (sizes, _VARIANCE_TERMS),
            "usual_spread": (sizes,),
        }
        for name, shape in shapes.items():
            array = getattr(self, name)
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"the rule's {name} is not finite, or has the wrong shape")
        positive = [
            np.linalg.eigvalsh(self.textures).min(),
            np.linalg.eigvalsh(self.between).min() + 1e-6,
            abs(np.linalg.det(self.whitening)),
            self.kind_shares.min(),
            self.contrast @ self.contrast,
            self.variance_terms[:, 0].min(),
            self.doubtful,
        ]
        if not (all(each > 0 for each in positive) and self.doubtful <= self.suspicious < np.inf):
            raise ValueError("the rule's spreads and thresholds must be above zero, and in order")

    @staticmethod
    @lru_cache(maxsize=16)
    def of_model(finding_rule: str | None, region_threshold: float | None = None) -> "Rule":
        """The rule of a model, or of a cart's `Status`, from its fields of these names.

        A model of format 1 or 2 has no rule. Nor has one whose rule cannot be read, such as one that was
        set for another revision. Its finding is then made from the scores alone.
        """
        if finding_rule is not None:
            with suppress(ValueError):
                return Rule.from_json(finding_rule)
        return _rule_on_scores(region_threshold)

    @property
    def is_trained(self) -> bool:
        """False for the stand-in that a model with no rule gets."""
        return bool(self.usual_spread.any())

    def with_thresholds(self, suspicious: float, doubtful: float | None = None) -> Self:
        """The same rule with other thresholds. With no `doubtful`, nothing is doubtful."""
        return replace(self, suspicious=suspicious, doubtful=suspicious if doubtful is None else doubtful)

    def whitened(self, features: Floats, level: Floats | None = None) -> Floats:
        """Features in whitened units, as departures from the centre or from a patient's whitened `level`.

        A missing share of the light is taken to be what is usual with those lifetimes.
        """
        known = self.features.always_known
        centre = self.centre if level is None else self.centre + level @ self._unwhitening
        apart = features - centre
        missing = np.isnan(apart[..., known:].sum(axis=-1))
        apart[missing, known:] = apart[missing, :known] @ self._shares_from_lifetimes
        return np.asarray(apart @ self.whitening)

    def in_features(self, whitened: Floats) -> Floats:
        """A whitened difference, in the features' own units."""
        return np.asarray(whitened @ self._unwhitening)

    def to_json(self) -> str:
        """The rule as a model stores it, rounded to four digits."""
        stored: dict[str, Any] = {"revision": REVISION}
        for each in fields(self):
            value = getattr(self, each.name)
            stored[each.name] = _rounded(value) if isinstance(value, np.ndarray | float) else value
        return json.dumps(stored, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote. Raises ValueError unless it is a whole rule of this revision."""
        try:
            stored = json.loads(text)
            if stored.pop("revision") != REVISION:
                raise ValueError("the rule's thresholds were set for another revision of the search")
            channels, shares = stored.pop("features")
            are_channels = all(type(channel) is int and channel >= 0 for channel in channels)
            if not are_channels or (shares and len(channels) <= _REFERENCE_CHANNEL):
                raise ValueError("the rule names no usable channels")
            values: dict[str, Any] = {
                name: np.array(value, float) if isinstance(value, list) else value
                for name, value in stored.items()
            }
            values["noise"] = float(values["noise"])
            return cls(Features(tuple(channels), bool(shares)), **values)
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("the rule is damaged") from error

    @cached_property
    def _unwhitening(self) -> Floats:
        return np.asarray(np.linalg.inv(self.whitening), float)

    @cached_property
    def _shares_from_lifetimes(self) -> Floats:
        """The regression of the shares of the light on the lifetimes, in healthy tissue."""
        known = self.features.always_known
        covariance = self._unwhitening.T @ self._unwhitening
        return np.asarray(np.linalg.solve(covariance[:known, :known], covariance[:known, known:]), float)


def cosines(departures: Floats, contrast: Floats) -> Floats:
    """How nearly each whitened departure from healthy tissue points the way of a contrast, from −1 to 1."""
    lengths = np.linalg.norm(departures, axis=-1) * np.linalg.norm(contrast)
    return np.asarray(departures @ contrast / (lengths + 1e-12))


def _rule_on_scores(region_threshold: float | None) -> Rule:
    """The stand-in rule. A window of 68 px is suspicious near the threshold; a smaller must score higher."""
    if region_threshold is None or not 0 < region_threshold < _MOST_OLD_THRESHOLD:
        region_threshold = _OLD_THRESHOLD
    unit = (region_threshold - HEALTHY_SCORE) / _OLD_SPREAD
    sizes = len(WINDOW_HALVES)
    variances = np.array(_OLD_TEXTURES)
    terms = np.zeros((sizes, _VARIANCE_TERMS))
    terms[:, 0] = _OLD_CONSTANT_TERM
    terms[:, -1] = variances[0] / variances  # a window with one cell in it varies as the smallest does
    return Rule(
        Features(),
        centre=np.array([HEALTHY_SCORE]),
        whitening=np.array([[1 / unit]]),
        between=np.zeros((1, 1)),
        kinds=np.zeros((1, 1)),
        kind_shares=np.ones(1),
        contrast=np.array([(ASSUMED_SCORE - HEALTHY_SCORE) / unit]),
        directed=True,
        assumed=f"cancer scores {ASSUMED_SCORE}",
        spectrum=np.zeros(0),
        noise=0.0,
        carry=np.zeros(sizes),
        textures=variances.reshape(sizes, 1, 1),
        variance_terms=terms,
        usual_spread=np.zeros(sizes),
        suspicious=_OLD_SUSPICIOUS,
        doubtful=_OLD_DOUBTFUL,
    )


def _rounded(values: Floats | float) -> Any:
    if np.ndim(values):
        return [_rounded(each) for each in np.asarray(values)]
    return float(f"{values:.{_STORED_DIGITS}g}")
