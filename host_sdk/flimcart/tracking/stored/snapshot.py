"""What a tracker stores, so that another run can find the same tissue again.

A snapshot is plain data, fit for MessagePack. The first of a series is whole, and each later one holds the
patches and keyframes that have changed. `old_maps` makes snapshots of what earlier releases stored.

    version           2
    scan              the present scan, from 0
    anchors_by_site   [site, count] of every site
    patches           `keys` and `holds_anchor` as lists; `residuals` as little-endian complex64;
                      `templates` as int8, 16 × 16 each, row by row; `pallor` and `pallor_known` as
                      bytes, by quadrant, which are unknown if they are left out
    keyframes         each with `site`, `born`, `tissue` at its nodes, `thumbnail`, and `texture` as JPEG
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from flimcart.tracking.frame.texture import Texture
from flimcart.tracking.mesh.keyframes import MAX_KEYFRAMES, Keyframe
from flimcart.tracking.patches.patches import Stored
from flimcart.tracking.patches.templates import SIDE, resample

VERSION = 2
JPEG_QUALITY = 85
STORED_SIDE = 16  # samples across a stored template

Snapshot = dict[str, Any]


class Knowledge(NamedTuple):
    """What a snapshot holds, or a series of them."""

    scan: int
    anchors_by_site: dict[int, int]
    patches: list[Stored]  # a later one outdates an earlier
    keyframes: list[Keyframe]


def pack(knowledge: Knowledge) -> Snapshot:
    """One snapshot, from knowledge that has one set of patches."""
    (patches,) = knowledge.patches
    return {
        "version": VERSION,
        "scan": knowledge.scan,
        "anchors_by_site": list(knowledge.anchors_by_site.items()),
        "patches": {
            "keys": patches.keys.tolist(),
            "holds_anchor": patches.holds_anchor.tolist(),
            "residuals": patches.residuals.astype("<c8").tobytes(),
            "templates": resample(patches.templates, STORED_SIDE).tobytes(),
            "pallor": patches.pallor.tobytes(),
            "pallor_known": patches.pallor_known.tobytes(),
        },
        "keyframes": [_pack_keyframe(keyframe) for keyframe in knowledge.keyframes],
    }


def unpack(series: list[Snapshot]) -> Knowledge:
    """All that a series of snapshots holds. Raises ValueError if they are damaged, or of a later release."""
    try:
        for each in series:
            if each["version"] != VERSION:
                raise ValueError(f"the tracker's snapshot has version {each['version']}: upgrade flimcart")
        last = series[-1]
        packed = [keyframe for each in series for keyframe in each["keyframes"]]
        surplus = max(len(packed) - MAX_KEYFRAMES, 0)
        del packed[1 : 1 + surplus]  # the first is where the map began
        return Knowledge(
            int(last["scan"]),
            dict(last["anchors_by_site"]),
            [_unpack_patches(each["patches"]) for each in series],
            [_unpack_keyframe(keyframe) for keyframe in packed],
        )
    except (TypeError, KeyError, IndexError, cv2.error) as error:
        raise ValueError("the tracker's snapshot is damaged") from error


def _unpack_patches(packed: dict[str, Any]) -> Stored:
    count = len(packed["keys"])
    samples = np.frombuffer(packed["templates"], np.int8).reshape(count, STORED_SIDE, STORED_SIDE)
    pallor = np.frombuffer(packed.get("pallor", bytes(count * 4 * 3)), np.uint8)
    pallor_known = np.frombuffer(packed.get("pallor_known", bytes(count * 4)), bool)
    return Stored(
        np.array(packed["keys"], np.int64),
        np.array(packed["holds_anchor"], bool).reshape(count),
        np.frombuffer(packed["residuals"], "<c8").astype(complex).reshape(count),
        resample(samples, SIDE),
        pallor.reshape(count, 4, 3),
        pallor_known.reshape(count, 4),
    )


def _pack_keyframe(keyframe: Keyframe) -> dict[str, Any]:
    _, jpeg = cv2.imencode(".jpg", keyframe.texture.fine, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
    return {
        "site": keyframe.site,
        "born": keyframe.born,
        "tissue": keyframe.tissue.tolist(),
        "thumbnail": keyframe.texture.thumbnail.tolist(),
        "texture": jpeg.tobytes(),
    }


def _unpack_keyframe(packed: dict[str, Any]) -> Keyframe:
    fine = np.asarray(cv2.imdecode(np.frombuffer(packed["texture"], np.uint8), cv2.IMREAD_GRAYSCALE))
    texture = Texture.from_stored(fine, np.array(packed["thumbnail"], np.float32))
    born = packed["born"]
    return Keyframe(texture, np.array(packed["tissue"]), packed["site"], born=born, used=born)
