"""Spreads the tracker's costly jobs over the frames, so that no frame takes much longer than the rest.

Jobs take turns in a round that runs on the video's own time, so 60 frames a second need no more of them
than 30. The mesh is corrected just before the patches are checked against it. A lost patch that is found
again is checked two turns later, in case it was found in the wrong place.
"""

from enum import Enum, auto
from itertools import cycle


class Job(Enum):
    """In the order of their turns."""

    MESH = auto()  # match the mesh to its keyframe
    PATCHES = auto()  # match each patch to its template
    SEARCH = auto()  # go on with a search for a keyframe; there seldom is one
    LOST_PATCHES = auto()  # look for lost patches by an earlier sighting


TURN_S = 1 / 30
SLOW_STEP_S = 0.075  # tissue moves so far between such frames that each needs every job


class Rota:
    """Says which jobs each frame does."""

    def __init__(self) -> None:
        self._turns = cycle(Job)
        self._owed_s = 0.0

    def advance(self, step_s: float) -> set[Job]:
        """The jobs for a frame that comes `step_s` after the last."""
        if step_s > SLOW_STEP_S:
            return set(Job)
        self._owed_s += step_s
        room = max(round(step_s / TURN_S), 1)
        jobs = set()
        while room and self._owed_s > TURN_S / 2:
            job = next(self._turns)
            jobs.add(job)
            self._owed_s -= TURN_S
            if job is not Job.SEARCH:
                room -= 1
        # Frames that keep coming late must not run up a debt.
        self._owed_s = min(self._owed_s, 1.5 * TURN_S)
        return jobs
