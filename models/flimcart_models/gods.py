"""Generalized one-class discriminative subspaces (GODS): Equation 1 of Hassan et al., MICCAI 2023."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pymanopt
from numpy.typing import ArrayLike, NDArray
from pymanopt.manifolds import Euclidean, Product, Stiefel
from pymanopt.optimizers import ConjugateGradient
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from flimcart_kernel.arrays import Floats
from flimcart_models.whitening import Whitening, fit_whitening

_RIDGE = 0.01  # of the mean variance
_BLOCK_ROWS = 4096  # keeps the temporaries in the cache


class Frames(NamedTuple):
    """Two orthonormal frames (features × planes) and their biases. Healthy is above 1 and below 2."""

    w1: Floats
    w2: Floats
    b1: Floats
    b2: Floats


def objective(frames: Frames, x: Floats, eta: float, nu: float) -> float:
    """Equation 1, with its two misprints mended.

    F = 1/2n Σ |W₁ᵀx + b₁|² + |W₂ᵀx + b₂|² + ν [η − min(W₁ᵀx + b₁)]₊² + ν [η + max(W₂ᵀx + b₂)]₊²
    """
    total = 0.0
    for _, _, heights in _heights(frames, x):
        shortfall = np.maximum(eta - heights.min(axis=0), 0)
        total += np.vdot(heights, heights) + nu * (shortfall @ shortfall)
    return float(total) / (2 * len(x))


def gradient(frames: Frames, x: Floats, eta: float, nu: float) -> Frames:
    """The Euclidean gradient of `objective`. Planes that tie for lowest share the hinge."""
    by_w, by_b = np.zeros((2, *frames.w1.shape)), np.zeros((2, len(frames.b1)))
    for side, rows, heights in _heights(frames, x):
        lowest = heights.min(axis=0)
        is_lowest = heights == lowest
        heights -= is_lowest * (nu * np.maximum(eta - lowest, 0) / is_lowest.sum(axis=0))
        by_w[side] += (heights @ rows).T / len(x)
        by_b[side] += heights.sum(axis=1) / len(x)
    return Frames(by_w[0], -by_w[1], by_b[0], -by_b[1])


def _heights(frames: Frames, x: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Each frame's number, some rows, and their heights [plane, row] on the side where they should be."""
    for start in range(0, len(x), _BLOCK_ROWS):
        rows = x[start : start + _BLOCK_ROWS]
        yield 0, rows, frames.w1.T @ rows.T + frames.b1[:, None]
        yield 1, rows, -frames.w2.T @ rows.T - frames.b2[:, None]


def distance_outside(beyond: Floats) -> Floats:
    """From how far a point is beyond each plane (last axis): its distance to the region, negative inside."""
    return np.asarray(np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0))


class GODS(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """A novelty detector that holds the training data between two frames of planes.

    The defaults are the recipe that docs/method.md explains: whitened data, and both frames the same, so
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
        x = np.asfortranarray(whitening(features))
        # Centring moves only the biases, and uncouples them from the frames, which the solver needs.
        centre = x.mean(axis=0)
        (w1, w2, b1, b2), self.objective_, self.n_iter_ = self._minimize(x - centre, self._start(len(centre)))
        b1, b2 = b1 - centre @ w1, b2 - centre @ w2
        self.frames_ = Frames(w1, w2, b1, b2)
        self.coef_ = (whitening.matrix @ np.c_[-w1, w2]).T
        self.intercept_ = self.eta + np.r_[-b1, b2] - self.coef_ @ whitening.mean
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
        w1 = w2 = np.eye(dimensions, planes)
        if self.init == "random":
            w1, w2 = np.linalg.qr(
                check_random_state(self.random_state).normal(size=(2, dimensions, planes))
            ).Q
        return Frames(w1, w2, np.full(planes, self.eta, float), np.full(planes, -self.eta, float))

    def _minimize(self, x: Floats, start: Frames) -> tuple[Frames, float, int]:
        count = 1 if self.tie_frames else 2
        # The solver sees one point on St(d, K)^count, and both biases as one array.
        manifold = Product([Stiefel(*start.w1.shape, k=count), Euclidean(2, len(start.b1))])

        def unpack(w: Floats, b: Floats) -> Frames:
            return Frames(*((w, w) if self.tie_frames else w), *b)

        def cost(w: Floats, b: Floats) -> float:
            return objective(unpack(w, b), x, self.eta, self.nu)

        def slope_of(w: Floats, b: Floats) -> list[Floats]:
            slopes = gradient(unpack(w, b), x, self.eta, self.nu)
            return [slopes.w1 + slopes.w2 if self.tie_frames else np.array(slopes[:2]), np.array(slopes[2:])]

        # Curvature in the frames follows the data's covariance, which can span many decades.
        covariance = x.T @ x / len(x)
        ridge = _RIDGE * np.trace(covariance) / len(covariance) or 1
        flatten = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))

        def precondition(point: list[Floats], slope: list[Floats]) -> Any:
            return manifold.projection(point, [flatten @ slope[0], slope[1]])

        wrap: Callable[[Any], Any] = pymanopt.function.numpy(manifold)
        solver = ConjugateGradient(
            max_iterations=self.max_iter, min_gradient_norm=self.tol, max_time=np.inf, verbosity=0
        )
        # pymanopt divides by a zero gradient at an exact minimum, just before it stops there.
        with np.errstate(divide="ignore", invalid="ignore"):
            result = solver.run(
                pymanopt.Problem(
                    manifold, wrap(cost), euclidean_gradient=wrap(slope_of), preconditioner=precondition
                ),
                initial_point=[start.w1 if self.tie_frames else np.array(start[:2]), np.array(start[2:])],
            )
        return unpack(*result.point), float(result.cost), int(result.iterations)
