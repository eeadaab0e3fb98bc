"""Generalized one-class discriminative subspaces (GODS): Equation 1 of Hassan et al., MICCAI 2023.

GODS holds normal data between two frames, each a set of planes at right angles. The data should lie above
every plane of the first frame and below every plane of the second, by a margin, and yet as near to them as
it can. A point that lies outside is novel. The frames must stay orthonormal, so they are found by conjugate
gradients on a Stiefel manifold.
"""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pymanopt
from numpy.typing import ArrayLike, NDArray
from pymanopt.manifolds import Euclidean
from pymanopt.optimizers import ConjugateGradient
from scipy.linalg import lapack
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from flimcart_kernel.arrays import Floats
from flimcart_models.whitening import Whitening, fit_whitening

_RIDGE = 0.01  # of the mean variance
_BLOCK_ROWS = 4096  # keeps the temporaries in the cache


class Frames(NamedTuple):
    """Two orthonormal frames, as [feature, plane], and their biases.

    Normal data lies above the first frame's planes, and below the second's.
    """

    w1: Floats
    w2: Floats
    b1: Floats
    b2: Floats

    @classmethod
    def box(cls, dimensions: int, planes: int, eta: float) -> Self:
        """Both frames on the leading axes, a margin to either side of the origin."""
        axes = np.eye(dimensions, planes)
        return cls(axes, axes, np.full(planes, eta, float), np.full(planes, -eta, float))

    def planes(self, eta: float) -> tuple[Floats, Floats]:
        """The weights, as [plane, feature], and offsets of the region that clears every plane by `eta`.

        A point is outside a plane where weights · point + offset is positive.
        """
        return np.hstack([-self.w1, self.w2]).T, eta + np.concatenate([-self.b1, self.b2])


class Solution(NamedTuple):
    frames: Frames
    objective: float
    steps: int


def objective(frames: Frames, x: Floats, eta: float, nu: float) -> float:
    """Equation 1, with its two misprints mended.

    F = 1/2n Σ |W₁ᵀx + b₁|² + |W₂ᵀx + b₂|² + ν [η − min(W₁ᵀx + b₁)]₊² + ν [η + max(W₂ᵀx + b₂)]₊²
    """
    total = 0.0
    for _, heights in _heights(frames, x):
        shortfalls = np.maximum(eta - heights.min(axis=1), 0)
        total += np.vdot(heights, heights) + nu * np.vdot(shortfalls, shortfalls)
    return float(total) / (2 * len(x))


def gradient(frames: Frames, x: Floats, eta: float, nu: float) -> Frames:
    """The Euclidean gradient of `objective`. Planes that tie for lowest share the hinge."""
    by_weights = np.zeros((2, *frames.w1.T.shape))
    by_biases = np.zeros((2, len(frames.b1)))
    for rows, heights in _heights(frames, x):
        lowest = heights.min(axis=1, keepdims=True)
        is_lowest = heights == lowest
        pull = nu * np.maximum(eta - lowest, 0) / is_lowest.sum(axis=1, keepdims=True)
        heights -= is_lowest * pull
        by_weights += heights @ rows
        by_biases += heights.sum(axis=2)
    by_weights /= len(x)
    by_biases /= len(x)
    return Frames(by_weights[0].T, -by_weights[1].T, by_biases[0], -by_biases[1])


def _heights(frames: Frames, x: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Blocks of rows, each with how far they are on the right side of each plane: [frame, plane, row]."""
    weights = np.array([frames.w1.T, -frames.w2.T])
    biases = np.array([frames.b1, -frames.b2])[..., None]
    for start in range(0, len(x), _BLOCK_ROWS):
        rows = x[start : start + _BLOCK_ROWS]
        yield rows, weights @ rows.T + biases


def distance_outside(beyond: Floats) -> Floats:
    """A point's distance to the region, negative inside, from how far it is beyond each plane (last axis)."""
    outside = np.maximum(beyond, 0)
    distance = np.sqrt(np.einsum("...i,...i->...", outside, outside))
    return np.asarray(distance + np.minimum(beyond.max(axis=-1), 0))


class _FrameManifold(Euclidean):  # type: ignore[misc]
    """Orthonormal frames and free biases, in one array: the frames' rows, and then a row for each bias.

    It is the product of pymanopt's Stiefel and Euclidean manifolds. On arrays this small, their
    bookkeeping took five times as long as the objective did.
    """

    def __init__(self, dimensions: int, planes: int, *, tied: bool) -> None:
        self._tied = tied
        self._frame_rows = [slice(0, dimensions)]
        if not tied:
            self._frame_rows.append(slice(dimensions, 2 * dimensions))
        super().__init__(len(self._frame_rows) * dimensions + 2, planes)

    def point_of(self, frames: Frames) -> Floats:
        return np.vstack(frames[1:] if self._tied else frames)

    def slope_of(self, slopes: Frames) -> Floats:
        """Tied frames are one, which feels the slopes of both."""
        if self._tied:
            slopes = slopes._replace(w2=slopes.w1 + slopes.w2)
        return self.point_of(slopes)

    def frames_of(self, point: Floats) -> Frames:
        return Frames(point[self._frame_rows[0]], point[self._frame_rows[-1]], point[-2], point[-1])

    def with_frames_times(self, matrix: Floats, vector: Floats) -> Floats:
        product = vector.copy()
        for rows in self._frame_rows:
            product[rows] = matrix @ vector[rows]
        return product

    def inner_product(self, point: Floats, first: Floats, second: Floats) -> Any:
        return np.vdot(first, second)  # a NumPy float, which the solver may divide by zero

    def projection(self, point: Floats, vector: Floats) -> Floats:
        tangent = vector.copy()
        for rows in self._frame_rows:
            overlap = point[rows].T @ vector[rows]
            tangent[rows] -= point[rows] @ (overlap + overlap.T) / 2
        return tangent

    def transport(self, start: Floats, end: Floats, tangent: Floats) -> Floats:
        return self.projection(end, tangent)

    def retraction(self, point: Floats, tangent: Floats) -> Floats:
        """Takes the step, and makes the frames orthonormal again by a QR decomposition."""
        moved = point + tangent
        for rows in self._frame_rows:
            packed, reflectors, *_ = lapack.dgeqrf(moved[rows])
            orthonormal, *_ = lapack.dorgqr(packed, reflectors)
            moved[rows] = orthonormal * np.copysign(1, packed.diagonal())
        return moved


def solve(
    x: Floats, start: Frames, eta: float, nu: float, *, tied: bool, most_steps: int, tolerance: float
) -> Solution:
    """Minimises `objective` over rows `x`. The biases of `start` are measured from the rows' mean.

    `tied` holds both frames the same. It stops after `most_steps`, or at a gradient norm of `tolerance`.
    """
    # Centring moves only the biases, and uncouples them from the frames, which the solver needs.
    centre = x.mean(axis=0)
    centred = np.asfortranarray(x - centre)
    manifold = _FrameManifold(*start.w1.shape, tied=tied)
    on_manifold: Callable[[Any], Any] = pymanopt.function.numpy(manifold)

    def cost(point: Floats) -> float:
        return objective(manifold.frames_of(point), centred, eta, nu)

    def slope(point: Floats) -> Floats:
        return manifold.slope_of(gradient(manifold.frames_of(point), centred, eta, nu))

    # Curvature in the frames follows the data's covariance, which can span many decades.
    covariance = centred.T @ centred / len(x)
    ridge = _RIDGE * np.trace(covariance) / len(covariance)
    flattening = np.linalg.inv(covariance + (ridge or 1) * np.eye(len(covariance)))

    def precondition(point: Floats, tangent: Floats) -> Floats:
        return manifold.projection(point, manifold.with_frames_times(flattening, tangent))

    problem = pymanopt.Problem(
        manifold, on_manifold(cost), euclidean_gradient=on_manifold(slope), preconditioner=precondition
    )
    solver = ConjugateGradient(
        max_iterations=most_steps, min_gradient_norm=tolerance, max_time=np.inf, verbosity=0
    )
    # pymanopt divides by a zero gradient at an exact minimum, just before it stops there.
    with np.errstate(divide="ignore", invalid="ignore"):
        result = solver.run(problem, initial_point=manifold.point_of(start))
    w1, w2, b1, b2 = manifold.frames_of(result.point)
    frames = Frames(w1, w2, b1 - centre @ w1, b2 - centre @ w2)
    return Solution(frames, float(result.cost), int(result.iterations))


class GODS(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """A novelty detector that holds the training data between two frames of planes.

    The defaults are the recipe that docs/calls.md explains: whitened data, and both frames the same, so
    that they close a box. `whiten=False, tie_frames=False, init="random"` is the method as published.

    Parameters
    ----------
    n_planes : K, the planes in each frame. None is one for each dimension in which the data varies.
    eta : η, the margin by which the data should clear the planes.
    nu : ν, the penalty on falling short of that margin.
    whiten : fit on principal components of unit variance.
    tie_frames : hold W₁ = W₂. Free frames drift apart, and leave directions in which nothing is novel.
    init : "box" starts both frames on the leading axes, and "random" draws them with `random_state`.
    contamination : the share of the training data that `predict` calls novel.
    max_iter, tol : the conjugate-gradient solver stops at this many steps, or this gradient norm.

    Attributes
    ----------
    frames_ : the solution, on whitened data if `whiten` is set.
    objective_ : its value of Equation 1.
    coef_, intercept_ : the 2K planes on the input features; positive is outside.

    >>> healthy = np.random.default_rng(0).normal(size=(500, 3))
    >>> GODS().fit(healthy).predict([[0, 0, 0], [0, 5, 0]])
    array([ 1, -1])
    """

    def __init__(
        self,
        n_planes: int | None = None,
        *,
        eta: float = 0.4,
        nu: float = 1.0,
        whiten: bool = True,
        tie_frames: bool = True,
        init: Literal["box", "random"] = "box",
        contamination: float = 0.1,
        max_iter: int = 300,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_planes = n_planes
        self.eta = eta
        self.nu = nu
        self.whiten = whiten
        self.tie_frames = tie_frames
        self.init = init
        self.contamination = contamination
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit on rows of normal data. `y` is ignored."""
        self._check_parameters()
        features = validate_data(self, X, dtype=np.float64)
        width = features.shape[1]
        whitening = Whitening(np.zeros(width), np.eye(width))
        if self.whiten:
            whitening = fit_whitening(features, self.n_planes)
        x = whitening(features)
        self.frames_, self.objective_, self.n_iter_ = solve(
            x,
            self._start(x.shape[1]),
            self.eta,
            self.nu,
            tied=self.tie_frames,
            most_steps=self.max_iter,
            tolerance=self.tol,
        )
        weights, offsets = self.frames_.planes(self.eta)
        self.coef_ = weights @ whitening.matrix.T
        self.intercept_ = offsets - self.coef_ @ whitening.mean
        self.offset_ = float(np.quantile(self._score(features), self.contamination))
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the distance to the region that clears every plane by η. Lower is more novel."""
        check_is_fitted(self)
        return self._score(validate_data(self, X, dtype=np.float64, reset=False))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Negative for novel rows."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """1 for normal rows and -1 for novel ones."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _check_parameters(self) -> None:
        if self.n_planes is not None:
            check_scalar(self.n_planes, "n_planes", Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        for name in ("eta", "nu", "tol"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        check_scalar(self.contamination, "contamination", Real, min_val=0, max_val=0.5)
        if self.init not in ("box", "random"):
            raise ValueError(f"init is {self.init!r}, not 'box' or 'random'")

    def _score(self, features: Floats) -> Floats:
        return -distance_outside(features @ self.coef_.T + self.intercept_)

    def _start(self, dimensions: int) -> Frames:
        planes = min(self.n_planes or dimensions, dimensions)
        start = Frames.box(dimensions, planes, self.eta)
        if self.init == "box":
            return start
        drawn = check_random_state(self.random_state).normal(size=(2, dimensions, planes))
        w1, w2 = np.linalg.qr(drawn).Q
        return start._replace(w1=w1, w2=w1 if self.tie_frames else w2)
