"""Spreads the tracker's costly jobs over the frames, so that no frame takes much longer than the rest.

Jobs take turns in a round that runs on the video's own time, so 60 frames a second need no more of them
than 30. The mesh is corrected just before the patches are checked against it.
"""

from enum import Enum, auto


class Job(Enum):
    MESH = auto()  # match the mesh to its keyframe
    PATCHES = auto()  # match each patch to its template
    LOST_PATCHES = auto()  # look for lost patches by an earlier sighting


TURNS = (Job.MESH, Job.PATCHES, Job.LOST_PATCHES, None)
TURN_S = 1 / 30
SLOW_STEP_S = 0.075  # tissue moves so far between such frames that each needs every job


class Rota:
    """Says which jobs each frame does."""

    def __init__(self) -> None:
        self._turn = 0
        self._owed_s = 0.0

    def advance(self, step_s: float) -> set[Job]:
        """The jobs for a frame that comes `step_s` after the last: at most one, unless the video is slow."""
        if step_s > SLOW_STEP_S:
            return set(Job)
        self._owed_s += step_s
        while self._owed_s > TURN_S / 2:
            job = TURNS[self._turn % len(TURNS)]
            self._turn += 1
            # Turns that a slow video cannot fit in are made up from the idle one, and no further.
            self._owed_s = min(self._owed_s - TURN_S, 1.5 * TURN_S)
            if job:
                return {job}
        return set()
