"""Learns the kinds of tissue in a cohort, how its patients differ, and which way its cancers lie.

Each patient's commonest tissue is taken off that patient's points, and a mixture finds the healthy kinds in
what is left (`mixture.py`). GODS then puts planes around each kind. Cancer, where it is labelled, is one more
fence, repeated at several distances along one direction. A model of any form is assembled from these parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.calls.tissues import MAX_BITS, MAX_DISTANCE, Kinds
from flimcart_models.gods import Frames, distance_outside, solve
from flimcart_models.patients import spread_sample
from flimcart_models.reference import BITS_A_NAT, evidence_bits
from flimcart_models.training.contamination import is_contamination
from flimcart_models.training.inputs import Inputs, Spread
from flimcart_models.training.mixture import common_kinds, commonest_tissue, inverse_root

PATIENT_POINTS = 400  # of each class

_LEAST_POINTS = 10  # of a class, for a patient to say anything of it
_SAMPLE_POINTS = 2000  # healthy ones, from which a model's usual scores are worked out
_KIND_VARIES = 0.12  # between patients, as a share of its distance from the commonest kind
# How many patients it takes for the cohort's own estimate to get half the weight, against a prior.
_PATIENTS_A_DIMENSION = 6  # for the covariance between patients
_PATIENTS_A_MIXED_DIMENSION = 2  # the same, where shares of the light are read
_PATIENTS_FOR_CANCER_SPREAD = 6

_GODS_POINTS = 500
_GODS_STEPS = 10  # it starts near its answer, and later steps only wander among ties
_GODS_TOLERANCE = 0.02

# Cancer's contrast in a new patient, over that in the cohort, and its probability.
_CONTRASTS = {0.65: 0.25, 1.0: 0.45, 1.4: 0.2, 2.1: 0.1}
_LEAST_APART = 1.5  # standard deviations between patients, for cancer to be told from a patient's own shift
_CANCER_COMMONEST_BITS = 4.0  # the cost of a scan's being mostly cancer
_KNOWN_SHARE = 0.99  # of a kind's points, that lie nearer than where a point is novel
_NOT_ODD_SHARE = 0.9  # of healthy points

Form = Literal["undirected", "directed", "direction alone"]


class _Outlook(NamedTuple):
    """What a model of one form expects."""

    rarity: float  # the weight on a kind's share. Undirected, a rare kind must not pass for cancer
    novel_bits: float  # added to the cost at which a point is of no known kind
    plausible: float  # the share of patients whose shift is taken to be their own
    suspicion_bits: float


_OUTLOOKS: dict[Form, _Outlook] = {
    "undirected": _Outlook(rarity=0.2, novel_bits=0, plausible=0.965, suspicion_bits=5),
    "directed": _Outlook(rarity=1, novel_bits=5, plausible=0.999, suspicion_bits=3),
    "direction alone": _Outlook(rarity=0, novel_bits=MAX_BITS - 100, plausible=0.999, suspicion_bits=0),
}


class DryPoints(NamedTuple):
    """A sample of one patient's points that are not under blood, as [point, input]."""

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
        """From the planes in to the centre."""
        return -float(distance_outside(self.planes(self.gaussian.centre)))

    @property
    def cost_bits(self) -> float:
        """The cost of a point at the centre, less a constant that all kinds share."""
        log_volume = np.linalg.slogdet(self.gaussian.covariance).logabsdet / 2
        return float(log_volume - np.log(self.gaussian.share)) * BITS_A_NAT

    def moved(self, share: float, centre: Floats) -> "Fenced":
        """The same fence around another centre."""
        offsets = self.planes.offsets - self.planes.weights @ (centre - self.gaussian.centre)
        return Fenced(Gaussian(share, centre, self.gaussian.covariance), Planes(self.planes.weights, offsets))


@dataclass(frozen=True, eq=False)
class Learnt:
    """The parts of a model. They lie in a space whose origin is the typical patient's commonest tissue."""

    space: Planes  # from the inputs to standard deviations of that tissue
    between: Floats  # the variance between patients, in each dimension
    healthy: list[Fenced]
    cancer: list[Fenced]  # empty without labels
    sample: Floats  # of healthy points, each less its patient's shift
    within: Spread  # of the commonest tissue, in the inputs' own units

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
        length = float(np.linalg.norm(self.direction)) + 1e-9
        axis = self.direction[None] / length
        sample = self.sample @ axis.T
        healthy = _fenced(Gaussian(1, np.zeros(1), np.eye(1)), spread_sample(sample, _GODS_POINTS), eta)
        cancer = healthy.moved(1, np.array([length]))
        space = Planes(axis @ self.space.weights, axis @ self.space.offsets)
        return Learnt(space, np.zeros(1), [healthy], [cancer], sample, self.within)

    def without_contamination(self, assumed_contrast: Floats) -> "Learnt":
        """Drops any small healthy kind that is like the labelled cancer, or else like the assumed one.

        `assumed_contrast` is in the inputs' own units.
        """
        contrast = self.direction if self.cancer else self.space.weights @ assumed_contrast
        centres = np.array([kind.gaussian.centre for kind in self.healthy])
        shares = np.array([kind.gaussian.share for kind in self.healthy])
        dropped = is_contamination(centres, shares, contrast, directed=False)
        return replace(self, healthy=[self.healthy[index] for index in np.flatnonzero(~dropped)])

    def assemble(self, inputs: Inputs, form: Form) -> tuple[Planes, Kinds]:
        """The planes and kinds of a model that reads these inputs."""
        kinds = self.healthy if form == "undirected" else self.healthy + self.cancer
        healthy_kinds = len(self.healthy)
        outlook = _OUTLOOKS[form]
        reduction, shares_of_light = inputs.kernel_maps(self.space, self.within)
        dimensions = len(self.between)
        shares = np.array([kind.gaussian.share for kind in kinds])
        commonest_bits = -np.log2(shares / shares[:healthy_kinds].max())
        commonest_bits[healthy_kinds:] += _CANCER_COMMONEST_BITS
        planes = Planes(
            np.vstack([kind.planes.weights for kind in kinds]),
            np.concatenate([kind.planes.offsets for kind in kinds]),
        )
        assembled = Kinds(
            reduction=reduction,
            healthy=healthy_kinds,
            centres=np.array([kind.gaussian.centre for kind in kinds]).clip(-MAX_DISTANCE, MAX_DISTANCE),
            depths=np.array([kind.depth for kind in kinds]),
            cost_bits=outlook.rarity * np.array([kind.cost_bits for kind in kinds]),
            commonest_bits=commonest_bits,
            between=self.between,
            novel_bits=_bits_beyond(_KNOWN_SHARE, dimensions) + outlook.novel_bits,
            foreign_bits=_bits_beyond(outlook.plausible, dimensions),
            odd_bits=0,
            suspicion_bits=outlook.suspicion_bits,
            shares=shares_of_light,
        )
        odd_bits = float(np.quantile(evidence_bits(planes, assembled, self.sample), _NOT_ODD_SHARE))
        return planes, replace(assembled, odd_bits=odd_bits)


def learn_kinds(patients: Sequence[DryPoints], eta: float, *, mixed_units: bool = False) -> Learnt:
    """Cancer labels add kinds of their own, and change nothing that is learnt of healthy tissue.

    `eta` is GODS's margin. `mixed_units` says that the points hold shares of the light too.
    """
    known = [index for index, patient in enumerate(patients) if len(patient.healthy) >= _LEAST_POINTS]
    healthy = [patients[index].healthy for index in known]
    whitening, modes, centred = commonest_tissue(healthy)
    # The box adapts along each axis by itself, so the axes are those along which patients differ.
    between, axes = np.linalg.eigh(_between_patients(modes, whitening if mixed_units else None))
    whitening = whitening @ axes
    modes = modes @ axes
    centred = centred @ axes
    typical = modes.mean(axis=0)
    space = Planes(whitening.T, -typical)

    mixture = common_kinds(centred, [len(points) for points in healthy])
    kinds = []
    for centre, share, belonging in zip(mixture.centres, mixture.shares, mixture.belonging, strict=True):
        covariance = np.eye(len(centre)) * (1 + _KIND_VARIES**2 * centre @ centre)
        kinds.append(_fenced(Gaussian(share, centre, covariance), _drawn(centred, belonging), eta))

    # A patient with no healthy tissue to go by is taken to be typical.
    shifts = np.zeros((len(patients), len(typical)))
    shifts[known] = modes - typical
    cancers = [
        space(patient.cancer) - shift
        for patient, shift in zip(patients, shifts, strict=True)
        if len(patient.cancer) >= _LEAST_POINTS
    ]
    unwhitening = np.asarray(np.linalg.inv(whitening), float)
    return Learnt(
        space=space,
        between=between.clip(0, MAX_DISTANCE**2),
        healthy=kinds,
        cancer=_cancer_kinds(cancers, eta) if cancers else [],
        sample=spread_sample(centred, _SAMPLE_POINTS),
        within=Spread(typical @ unwhitening, unwhitening.T @ unwhitening),
    )


def _cancer_kinds(cancers: Sequence[Floats], eta: float) -> list[Fenced]:
    """Kinds along one direction, since a few patients show which way cancer lies better than how far."""
    weights = [len(points) / (len(points) + PATIENT_POINTS / 2) for points in cancers]  # a speck says less
    centre = np.average([points.mean(axis=0) for points in cancers], axis=0, weights=weights)
    spread = np.vstack([points - points.mean(axis=0) for points in cancers])
    # A patch has few independent points, so its spread leans on healthy tissue's.
    trust = len(cancers) / (len(cancers) + _PATIENTS_FOR_CANCER_SPREAD)
    covariance = trust * spread.T @ spread / len(spread) + (1 - trust) * np.eye(len(centre))
    kind = _fenced(Gaussian(1, centre, covariance), centre + spread_sample(spread, _GODS_POINTS), eta)
    return [kind.moved(share, contrast * centre) for contrast, share in _CONTRASTS.items()]


def _fenced(gaussian: Gaussian, points: Floats, eta: float) -> Fenced:
    """Fits GODS to one kind's points, in units of that kind's spread."""
    whitening = inverse_root(gaussian.covariance)
    dimensions = len(whitening)
    solution = solve(
        (points - gaussian.centre) @ whitening,
        Frames.box(dimensions, dimensions, eta),
        eta,
        nu=1.0,
        tied=True,
        most_steps=_GODS_STEPS,
        tolerance=_GODS_TOLERANCE,
    )
    weights, offsets = solution.frames.planes(eta)
    weights = weights @ whitening
    return Fenced(gaussian, Planes(weights, offsets - weights @ gaussian.centre))


def _between_patients(modes: Floats, whitening: Floats | None) -> Floats:
    """The covariance of the patients' modes. A few give a poor one, so it leans towards a prior.

    The prior has the shape of the spread within a patient. Patients differ in spectrum far more than in
    lifetime, by that measure. So given the `whitening` of such inputs, the prior is that they are unrelated.
    """
    patients, dimensions = modes.shape
    apart = modes - modes.mean(axis=0)
    degrees_of_freedom = max(patients - 1, 1)
    seen = apart.T @ apart / degrees_of_freedom
    if whitening is None:
        prior = np.trace(seen) / dimensions * np.eye(dimensions)
        trust = patients / (patients + _PATIENTS_A_DIMENSION * dimensions)
    else:
        input_variances = ((apart @ np.linalg.inv(whitening)) ** 2).sum(axis=0) / degrees_of_freedom
        prior = whitening.T * input_variances @ whitening
        trust = patients / (patients + _PATIENTS_A_MIXED_DIMENSION * dimensions)
    prior = (patients * prior + np.eye(dimensions)) / (patients + 2)  # its size leans towards a half
    for_a_new_patient = 1 + 2 / patients
    return np.asarray((trust * seen + (1 - trust) * prior) * for_a_new_patient)


def _drawn(points: Floats, weights: Floats) -> Floats:
    """A sample of the points, evenly spaced by their weights."""
    cumulative = np.cumsum(weights + 1e-12)
    levels = (np.arange(_GODS_POINTS) + 0.5) / _GODS_POINTS * cumulative[-1]
    return np.asarray(points[np.searchsorted(cumulative, levels)])


def _bits_beyond(share: float, dimensions: int) -> float:
    """The cost at the distance that holds this share of a Gaussian."""
    squared_distance = float(chdtri(dimensions, 1 - share))
    return squared_distance / 2 * BITS_A_NAT
