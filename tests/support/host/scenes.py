"""Generated tissue for the video tests."""

import functools

import cv2
import numpy as np

from flimcart_tools.simulation.video.cavity_picture import paint_cavity

FRAME_NS = 33_333_333


@functools.cache
def _cavity(seed):
    cv2.setNumThreads(1)
    return paint_cavity((1280, 720), seed)


def cavity(seed=0):
    return _cavity(seed).copy()


def write_video(path, frames, fps=30):
    frames = list(frames)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame))
    writer.release()
    return path
