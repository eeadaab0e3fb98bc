from cv2.typing import MatLike

WINDOW: int

def fit_contours(
    patch: MatLike, left: float, top: float, right: float, bottom: float
) -> tuple[complex, complex, float]: ...
