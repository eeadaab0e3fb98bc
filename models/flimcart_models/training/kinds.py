"""Learns the kinds of tissue in a cohort, how its patients differ, and which way its cancers lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import chi2

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.calls.tissues import MAX_BITS, MAX_DISTANCE, Kinds
from flimcart_models.gods import GODS, distance_outside
from flimcart_models.patients import spread_sample
from flimcart_models.reference import BITS_A_NAT, evidence_bits
from flimcart_models.training.inputs import Inputs, Spread
from flimcart_models.training.mixture import common_kinds, commonest_tissue, inverse_root

_KIND_VARIES = 0.12  # between patients, as a share of its distance from the commonest kind
_PATIENTS_A_DIMENSION = 6  # for the cohort's own covariance between patients to get half the weight
_GODS_POINTS = 500
_GODS_STEPS = 20  # it starts near its answer, and later steps only wander among ties
PATIENT_POINTS = 400  # of each class
_MIN_POINTS = 10  # of a class, for a patient to say anything of it
# Cancer's contrast in a new patient, over that in the cohort, and its probability.
_CONTRASTS = {0.65: 0.25, 1.0: 0.45, 1.4: 0.2, 2.1: 0.1}
_LEAST_APART = 1.5  # standard deviations between patients, for cancer to be told from a patient's own shift
_CANCER_COMMONEST_BITS = 4.0  # the cost of a scan's being mostly cancer


class _Outlook(NamedTuple):
    """What the model expects, with or without cancer's direction."""

    rarity: float  # the weight on a kind's share. Undirected, a rare kind must not pass for cancer
    novel_bits: float  # added to the cost at which a point is of no known kind
    plausible: float  # the share of patients whose shift is taken to be their own
    suspicion_bits: float


Form = Literal["undirected", "directed", "direction alone"]

_OUTLOOKS: dict[Form, _Outlook] = {
    "undirected": _Outlook(0.2, 0, 0.965, 5),
    "directed": _Outlook(1, 5, 0.999, 3),
    "direction alone": _Outlook(0, MAX_BITS - 100, 0.999, 0),
}


class DryPoints(NamedTuple):
    """One patient's dry points, in reduced features."""

    healthy: Floats
    cancer: Floats


class Gaussian(NamedTuple):
    share: float
    centre: Floats
    covariance: Floats


class Fenced(NamedTuple):
    """A kind of tissue, with GODS's planes around it."""

    gaussian: Gaussian
    planes: Planes

    @property
    def depth(self) -> float:
        return -float(distance_outside(self.planes(self.gaussian.centre)))

    @property
    def cost_bits(self) -> float:
        return (
            float(np.linalg.slogdet(self.gaussian.covariance)[1] / 2 - np.log(self.gaussian.share))
            * BITS_A_NAT
        )

    def moved(self, share: float, centre: Floats) -> "Fenced":
        offsets = self.planes.offsets - self.planes.weights @ (centre - self.gaussian.centre)
        return Fenced(Gaussian(share, centre, self.gaussian.covariance), Planes(self.planes.weights, offsets))


@dataclass(frozen=True, eq=False)
class Learnt:
    space: Planes  # from reduced features to standard deviations from the typical patient's commonest tissue
    between: Floats
    healthy: list[Fenced]
    cancer: list[Fenced]  # empty without labels
    sample: Floats  # of healthy points, each less its patient's shift
    within: Spread  # of the commonest tissue, in reduced features

    @property
    def direction(self) -> Floats:
        """From healthy tissue to the usual cancer."""
        return max(self.cancer, key=lambda kind: kind.gaussian.share).gaussian.centre

    @property
    def directed_form(self) -> Form:
        """Where cancer lies within the spread of patients, adapting would take a scan of it for a patient."""
        apart = np.sqrt((self.direction**2 / self.between).sum())
        return "directed" if apart >= _LEAST_APART else "direction alone"

    def along_direction(self, eta: float) -> "Learnt":
        """Healthy tissue and cancer on one axis, with no adaptation."""
        length = np.linalg.norm(self.direction[None], axis=1) + 1e-9
        axis = (self.direction / length)[None]
        sample = self.sample @ axis.T
        healthy = _fenced(Gaussian(1, np.zeros(1), np.eye(1)), spread_sample(sample, _GODS_POINTS), eta)
        space = Planes(axis @ self.space.weights, axis @ self.space.offsets)
        return Learnt(space, np.zeros(1), [healthy], [healthy.moved(1, length)], sample, self.within)

    def assemble(self, inputs: Inputs, form: Form) -> tuple[Planes, Kinds]:
        """The planes and kinds of a model that reads these inputs."""
        kinds = self.healthy if form == "undirected" else self.healthy + self.cancer
        outlook = _OUTLOOKS[form]
        reduction, shares_of_light = inputs.into(self.space, self.within)
        dimensions = len(self.between)
        shares = np.array([kind.gaussian.share for kind in kinds])
        commonest_bits = -np.log2(shares / shares[: len(self.healthy)].max())
        commonest_bits[len(self.healthy) :] += _CANCER_COMMONEST_BITS
        planes = Planes(
            np.vstack([kind.planes.weights for kind in kinds]),
            np.concatenate([kind.planes.offsets for kind in kinds]),
        )
        assembled = Kinds(
            reduction,
            len(self.healthy),
            np.array([kind.gaussian.centre for kind in kinds]).clip(-MAX_DISTANCE, MAX_DISTANCE),
            np.array([kind.depth for kind in kinds]),
            outlook.rarity * np.array([kind.cost_bits for kind in kinds]),
            commonest_bits,
            self.between,
            novel_bits=_bits_beyond(0.99, dimensions) + outlook.novel_bits,
            foreign_bits=_bits_beyond(outlook.plausible, dimensions),
            odd_bits=0,
            suspicion_bits=outlook.suspicion_bits,
            shares=shares_of_light,
        )
        odd_bits = float(np.quantile(evidence_bits(planes, assembled, self.sample), 0.9))
        return planes, replace(assembled, odd_bits=odd_bits)


def learn_kinds(patients: Sequence[DryPoints], eta: float, *, mixed_units: bool = False) -> Learnt:
    """Cancer labels add kinds of their own, and change nothing that is learnt of healthy tissue.

    `mixed_units` says that the points hold shares of the light too.
    """
    known = [each for each in patients if len(each.healthy) >= _MIN_POINTS]
    healthy = [spread_sample(each.healthy, PATIENT_POINTS) for each in known]
    matrix, modes, centred = commonest_tissue(healthy)
    between, axes = np.linalg.eigh(_between_patients(modes, matrix if mixed_units else None))
    matrix, modes, centred = matrix @ axes, modes @ axes, centred @ axes
    space = Planes(matrix.T, -modes.mean(axis=0))

    mixture = common_kinds(centred, [len(each) for each in healthy])
    kinds = [
        _fenced(
            Gaussian(share, centre, np.eye(len(centre)) * (1 + _KIND_VARIES**2 * centre @ centre)),
            _draw(centred, own),
            eta,
        )
        for centre, share, own in zip(mixture.centres, mixture.shares, mixture.owed, strict=True)
    ]
    # A patient with no healthy tissue to go by is taken to be typical.
    own_mode = dict(zip(map(id, known), modes + space.offsets, strict=True))
    cancers = [
        space(spread_sample(each.cancer, PATIENT_POINTS)) - own_mode.get(id(each), 0)
        for each in patients
        if len(each.cancer) >= _MIN_POINTS
    ]
    return Learnt(
        space,
        between.clip(0, MAX_DISTANCE**2),
        kinds,
        _cancer_kinds(cancers, eta) if cancers else [],
        spread_sample(centred, 2000),
        Spread(
            np.linalg.solve(matrix.T, -space.offsets), np.asarray(np.linalg.inv(matrix @ matrix.T), float)
        ),
    )


def _cancer_kinds(cancers: list[Floats], eta: float) -> list[Fenced]:
    """Along one direction, for a few patients show which way cancer lies better than how far."""
    weights = [len(each) / (len(each) + PATIENT_POINTS / 2) for each in cancers]  # a small patch says less
    centre = np.average([each.mean(axis=0) for each in cancers], axis=0, weights=weights)
    spread = np.vstack([each - each.mean(axis=0) for each in cancers])
    # A patch has few independent points, so its spread leans on healthy tissue's.
    weight = len(cancers) / (len(cancers) + 6)
    covariance = weight * spread.T @ spread / len(spread) + (1 - weight) * np.eye(len(centre))
    kind = _fenced(Gaussian(1, centre, covariance), centre + spread_sample(spread, _GODS_POINTS), eta)
    return [kind.moved(share, contrast * centre) for contrast, share in _CONTRASTS.items()]


def _fenced(gaussian: Gaussian, points: Floats, eta: float) -> Fenced:
    whiten = inverse_root(gaussian.covariance)
    gods = GODS(eta=eta, whiten=False, tol=0.02, max_iter=_GODS_STEPS).fit(
        (points - gaussian.centre) @ whiten
    )
    weights = gods.coef_ @ whiten
    return Fenced(gaussian, Planes(weights, gods.intercept_ - weights @ gaussian.centre))


def _between_patients(modes: Floats, matrix: Floats | None) -> Floats:
    """A few patients give a poor covariance, so it leans towards the shape of that within a patient.

    Patients differ in spectrum far more than in lifetime, by that measure. Given the `matrix` that whitened
    such features, it leans towards their being unrelated instead.
    """
    count, dimensions = modes.shape
    apart = modes - modes.mean(axis=0)
    sample = apart.T @ apart / max(count - 1, 1)
    shape = np.trace(sample) / dimensions * np.eye(dimensions)
    weight = count / (count + _PATIENTS_A_DIMENSION * dimensions)
    if matrix is not None:
        shape = matrix.T * np.var(apart @ np.linalg.inv(matrix), axis=0, ddof=count > 1) @ matrix
        weight = count / (count + 2 * dimensions)
    shape = (count * shape + np.eye(dimensions)) / (count + 2)  # its size leans towards a half
    return np.asarray((weight * sample + (1 - weight) * shape) * (1 + 2 / count))


def _draw(points: Floats, weights: Floats) -> Floats:
    """Evenly spaced by weight."""
    total = np.cumsum(weights + 1e-12)
    return np.asarray(
        points[np.searchsorted(total, (np.arange(_GODS_POINTS) + 0.5) / _GODS_POINTS * total[-1])]
    )


def _bits_beyond(share: float, dimensions: int) -> float:
    """The cost at the distance that holds this share of a Gaussian."""
    return float(chi2.ppf(share, dimensions)) / 2 * BITS_A_NAT
