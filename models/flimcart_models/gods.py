"""Generalized one-class discriminative subspaces (GODS): Equation 1 of Hassan et al., MICCAI 2023."""

from collections.abc import Callable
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

from flimcart_kernel.calibration import Floats
from flimcart_models.whitening import Whitening, fit_whitening

_RIDGE = 0.01  # of the mean variance


class Frames(NamedTuple):
    """Two orthonormal frames (features × planes) and their biases. Healthy is above 1 and below 2."""

    w1: Floats
    w2: Floats
    b1: Floats
    b2: Floats


def objective(frames: Frames, x: Floats, eta: float, nu: float) -> tuple[float, Frames]:
    """Equation 1, with its two misprints mended, and its Euclidean gradient.

    F = 1/2n Σ |W₁ᵀx + b₁|² + |W₂ᵀx + b₂|² + ν [η − min(W₁ᵀx + b₁)]₊² + ν [η + max(W₂ᵀx + b₂)]₊²
    """

    def side(w: Floats, b: Floats) -> tuple[float, Floats, Floats]:
        heights = w.T @ x.T + b[:, None]
        lowest = heights.argmin(axis=0), np.arange(len(x))
        shortfall = np.maximum(eta - heights[lowest], 0)
        value = (np.vdot(heights, heights) + nu * shortfall @ shortfall) / (2 * len(x))
        heights[lowest] -= nu * shortfall
        return float(value), (heights @ x).T / len(x), heights.mean(axis=1)

    first, second = side(frames.w1, frames.b1), side(-frames.w2, -frames.b2)
    return first[0] + second[0], Frames(first[1], -second[1], first[2], -second[2])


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
            return objective(unpack(w, b), x, self.eta, self.nu)[0]

        def gradient(w: Floats, b: Floats) -> list[Floats]:
            slopes = objective(unpack(w, b), x, self.eta, self.nu)[1]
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
                    manifold, wrap(cost), euclidean_gradient=wrap(gradient), preconditioner=precondition
                ),
                initial_point=[start.w1 if self.tie_frames else np.array(start[:2]), np.array(start[2:])],
            )
        return unpack(*result.point), float(result.cost), int(result.iterations)
