"""How a picture looks to colour-blind viewers."""

import cv2
import numpy as np

# Linear RGB as each kind of dichromat sees it: Machado, Oliveira and Fernandes, 2009, to two places.
VISIONS = {
    "usual": np.eye(3),
    "protan": [(0.15, 1.05, -0.20), (0.11, 0.79, 0.10), (0.00, -0.05, 1.05)],
    "deutan": [(0.37, 0.86, -0.23), (0.28, 0.67, 0.05), (-0.01, 0.04, 0.97)],
    "tritan": [(1.26, -0.08, -0.18), (-0.08, 0.93, 0.15), (0.00, 0.69, 0.30)],
}


def as_seen(frame, vision):
    """From BGR to CIELAB."""
    seen = ((frame[..., ::-1] / 255) ** 2.2 @ np.transpose(vision)).clip(0, 1) ** (1 / 2.2)
    return cv2.cvtColor(seen.astype(np.float32), cv2.COLOR_RGB2Lab)
