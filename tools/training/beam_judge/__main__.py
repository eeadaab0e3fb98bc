"""Rewrites the firmware's beam_judge.npz. It takes about eight minutes on one core."""

import warnings

import cv2
import numpy as np
from numpy.typing import NDArray
from rich.progress import track
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flimcart_firmware.beam.finder.beam_judge import WEIGHTS_PATH
from training.beam_judge.backdrops import paint_backdrop, paint_glints, paint_specimen
from training.beam_judge.examples import make_broken_examples, make_examples

PICTURES = (  # the kind of beam, the kind of backdrop, and their seeds
    (make_examples, paint_backdrop, range(1000)),
    (make_examples, paint_glints, range(1000, 1500)),
    (make_examples, paint_specimen, range(1500, 1700)),
    (make_broken_examples, paint_specimen, range(1700, 2500)),
)
HIDDEN = (96, 48)
PASSES = {2e-3: 12, 5e-4: 6, 1e-4: 4}  # by learning rate


def train(features: NDArray[np.float32], is_beam: NDArray[np.bool_]) -> list[NDArray[np.float32]]:
    """Returns the layers as `beam_judge` reads them: each one's weights, with its biases as a last row."""
    scaler = StandardScaler().fit(features)
    scaled = scaler.transform(features)
    network = MLPClassifier(HIDDEN, alpha=0.03, batch_size=256, warm_start=True, random_state=0)
    for rate, passes in PASSES.items():
        network.set_params(learning_rate_init=rate, max_iter=passes, tol=0).fit(scaled, is_beam)
    weights = network.coefs_
    biases = network.intercepts_
    # The scaling folds into the first layer.
    weights[0] = weights[0] / scaler.scale_[:, None]
    biases[0] = biases[0] - scaler.mean_ @ weights[0]
    return [np.vstack(layer).astype(np.float32) for layer in zip(weights, biases, strict=True)]


def main() -> None:
    cv2.setNumThreads(1)
    pictures = [(make, paint, seed) for make, paint, seeds in PICTURES for seed in seeds]
    examples = []
    for make, paint, seed in track(pictures, "Drawing"):
        examples += make(paint, seed)
    features, is_beam = zip(*examples, strict=True)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        layers = train(np.array(features), np.array(is_beam))
    np.savez(WEIGHTS_PATH, *layers)
    print(f"Wrote {WEIGHTS_PATH}")


if __name__ == "__main__":
    main()
