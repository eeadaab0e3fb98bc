"""The paper's models, each behind the same two calls: fit on whitened points, give a novelty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.svm import SVC, OneClassSVM

from flimcart_kernel.arrays import Floats
from flimcart_models.gods import GODS
from flimcart_models.paper.robust_covariance import RobustCovariance
from flimcart_models.patients import spread_sample


@dataclass(frozen=True)
class Method:
    """`build` makes an estimator from one point of the `grid`, and `novelty` scores points with it."""

    key: str
    title: str
    build: Callable[..., Any]
    grid: tuple[dict[str, Any], ...]  # the first is the default
    novelty: Callable[[Any, Floats], Floats]
    max_points: int | None = None  # of each class, where a fit's cost grows faster than its data
    supervised: bool = False
    hasty: Callable[..., Any] | None = None  # builds one that is good enough to rank a grid's candidates

    def fit(self, parameters: dict[str, Any], healthy: Floats, cancer: Floats) -> Any:
        """The fitted estimator. Only a supervised one sees the cancer."""
        healthy = spread_sample(healthy, self.max_points)
        if not self.supervised:
            return self.build(**parameters).fit(healthy)
        cancer = spread_sample(cancer, self.max_points)
        labels = np.repeat([0, 1], [len(healthy), len(cancer)])
        return self.build(**parameters).fit(np.vstack([healthy, cancer]), labels)


def _grid(**values: tuple[Any, ...]) -> tuple[dict[str, Any], ...]:
    """Every combination of the values. The paper's own grid is in a supplement that we do not have."""
    return tuple(dict(zip(values, chosen, strict=True)) for chosen in product(*values.values()))


def gods_method(eta: float = 0.4) -> Method:
    """The paper's GODS, with this margin."""

    def build(nu: float, planes: int | None, **options: Any) -> GODS:
        return GODS(planes, eta=eta, nu=nu, whiten=False, tol=0.01, **options)

    return Method(
        key="gods",
        title="GODS",
        build=build,
        grid=_grid(nu=(1.0, 0.25, 4.0), planes=(None, 2)),
        novelty=lambda gods, points: -gods.score_samples(points),
        max_points=4000,
        hasty=partial(build, max_iter=12),
    )


OCSVM = Method(
    key="ocsvm",
    title="One-class SVM",
    build=OneClassSVM,
    grid=_grid(gamma=(0.1, 0.025, 0.4), nu=(0.2, 0.5)),
    # Its weights sum to ν n, which differs between the fits that set a threshold and the one that uses it.
    novelty=lambda svm, points: -svm.decision_function(points) / svm.dual_coef_.sum(),
    max_points=2000,
)
ROBUST_COVARIANCE = Method(
    key="robust_covariance",
    title="Robust covariance",
    build=RobustCovariance,
    grid=_grid(support_fraction=(0.9, 0.75, 0.6)),
    novelty=RobustCovariance.distances,
    max_points=2000,
)
SUPERVISED_SVM = Method(
    key="svm",
    title="Supervised SVM",
    build=lambda gamma, cost: SVC(gamma=gamma, C=cost, class_weight="balanced"),
    grid=_grid(gamma=(0.1, 0.4), cost=(1.0, 0.1)),
    novelty=SVC.decision_function,
    max_points=1000,
    supervised=True,
)
