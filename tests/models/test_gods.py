import doctest

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from flimcart_models import GODS, gods
from flimcart_models.gods import Frames, gradient, objective


def equation_1(frames, x, eta, nu):
    first = x @ frames.w1 + frames.b1
    second = x @ frames.w2 + frames.b2
    hinges = np.maximum(eta - first.min(axis=1), 0) ** 2 + np.maximum(eta + second.max(axis=1), 0) ** 2
    return ((first**2).sum() + (second**2).sum() + nu * hinges.sum()) / (2 * len(x))


@parametrize_with_checks([GODS()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_the_objective_is_equation_1_and_its_gradient_matches_differences():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 6))
    frames = Frames(*rng.normal(size=(2, 6, 3)), *rng.normal(size=(2, 3)))
    slopes = gradient(frames, x, 0.4, 10)
    assert objective(frames, x, 0.4, 10) == pytest.approx(equation_1(frames, x, 0.4, 10))
    for name, part in frames._asdict().items():
        for index in np.ndindex(part.shape):
            step = np.zeros(part.shape)
            step[index] = 1e-6
            up, down = (equation_1(frames._replace(**{name: part + s}), x, 0.4, 10) for s in (step, -step))
            assert getattr(slopes, name)[index] == pytest.approx((up - down) / 2e-6, rel=1e-4, abs=1e-5)


def test_the_solver_matches_the_authors_objective_on_their_data(shared_data):
    poses = np.load(shared_data / "one_class/poses.npz")
    published = {"eta": 0.01, "nu": 10, "whiten": False, "tie_frames": False, "init": "random"}
    fits = [
        GODS(5, **published, tol=1e-8, max_iter=100, random_state=seed).fit(poses["train"])
        for seed in range(5)
    ]
    for frame in (frame for fit in fits for frame in fit.frames_[:2]):
        assert frame.T @ frame == pytest.approx(np.eye(5), abs=1e-9)
    median = np.median([equation_1(fit.frames_, poses["train"], 0.01, 10) for fit in fits])
    aucs = [roc_auc_score(poses["test_is_anomaly"], -fit.score_samples(poses["test"])) for fit in fits]
    print(f"median objective {median:.5f} and AUC {np.median(aucs):.2f}; the authors' are 0.00073 and 0.73")
    assert median <= 0.00073


def test_the_default_is_repeatable_and_blind_in_no_direction():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 3)) * [10, 1, 0.1]
    healthy = rng.normal(size=(600, 3))
    directions = rng.normal(size=(200, 3))
    first = GODS().fit(healthy @ mixing)
    second = GODS().fit(healthy @ mixing)
    assert np.array_equal(first.coef_, second.coef_)
    novel = 4 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert (first.predict(novel @ mixing) == -1).all()
    assert (first.predict(healthy @ mixing) == 1).mean() == pytest.approx(0.9, abs=0.01)


def test_it_works_in_a_pipeline_and_a_search():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(300) % 15, 1, -1)
    x = rng.normal(size=(300, 3)) + 5 * (labels == -1)[:, None] * rng.choice([-1, 1], (300, 3))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GODS()), {"gods__nu": [1, 10]}, scoring="roc_auc", cv=2
    )
    assert search.fit(x, labels).best_score_ > 0.95


def test_its_example_runs():
    assert doctest.testmod(gods) == (0, 2)
