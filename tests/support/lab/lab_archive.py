"""Files as the lab's MATLAB tool saves them, written from its scripts' layout."""

import cv2
import numpy as np
import scipy.io

RATE_HZ = 480.0
FIRST_MS = 203  # the lab's position files do not begin at zero


def write_results(path, lifetimes_ns, light=None, snr_db=45.0, simulated=True):
    light = np.ones_like(lifetimes_ns) if light is None else light
    snr_db = np.broadcast_to(snr_db, lifetimes_ns.shape)
    structs = {
        f"Ch{channel + 1}DataObj": {
            "laserRepRate": RATE_HZ,
            "Lg_LTs": lifetimes_ns[:, channel, None],
            "Lg_INTsGainCorrected": light[:, channel, None],
            "SNR": snr_db[None, :, channel],
        }
        for channel in range(lifetimes_ns.shape[1])
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, structs | {"Simulated": simulated})
    return path


def write_positions(path, frames_px):
    """A row for each frame, at 30 a second: one for every four points."""
    rows = np.zeros((len(frames_px), 9))
    rows[:, 5:7] = frames_px
    rows[:, 8] = FIRST_MS + np.arange(len(frames_px)) * 1000 / 30
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.3f", "\t")
    return path


def cells(arrays):
    """A MATLAB cell array."""
    made = np.empty(len(arrays), object)
    for index, array in enumerate(arrays):
        made[index] = array
    return made


def write_panning_video(path, shifts_px, size=(640, 360)):
    """Textured tissue, which frame i shows moved by `shifts_px[i]`."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(size[1], size[0])).astype(np.float32)
    texture = sum(sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1.5, 4, 10))
    tissue = np.clip((1 + 0.3 * texture[..., None]) * (80, 90, 170), 0, 255).astype(np.uint8)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, size)
    for x, y in shifts_px:
        video.write(
            cv2.warpAffine(
                tissue, np.array([[1, 0, x], [0, 1, y]], float), size, borderMode=cv2.BORDER_REFLECT
            )
        )
    video.release()
    return path
