"""YUV frames made from the standards' published coefficients, with none of the SDK's code."""

import cv2
import numpy as np

# Rows give Y, U and V from red, green and blue, in full range.
MATRICES = {
    "bt601": [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]],
    "bt709": [[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]],
}


def yuv_frame(bgr, pixel_format, matrix=None, full_range=False):
    height, width = bgr.shape[:2]
    yuv = bgr[..., ::-1] @ np.transpose(MATRICES[matrix or ("bt709" if height > 576 else "bt601")])
    yuv = yuv + (0, 128, 128) if full_range else yuv * (219, 224, 224) / 255 + (16, 128, 128)  # noqa: RUF005
    y, u, v = cv2.split(np.rint(yuv).clip(0, 255).astype(np.uint8))
    size = (width // 2, height if pixel_format == "uyvy" else height // 2)
    u, v = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (u, v))
    if pixel_format == "uyvy":
        return np.dstack([np.dstack([u, v]).reshape(height, width), y])
    chroma = np.dstack([u, v]) if pixel_format == "nv12" else np.stack([u, v])
    return np.vstack([y, chroma.reshape(-1, width)])
