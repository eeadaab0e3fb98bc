import pytest

from flimcart.tracking.rota import Job, Rota


def ten_seconds(fps):
    rota = Rota()
    return [rota.advance(1 / fps) for _ in range(10 * fps)]


@pytest.mark.parametrize("fps", [15, 20, 24, 25, 30, 50, 60, 120])
def test_each_job_comes_as_often_at_any_frame_rate(fps):
    frames = ten_seconds(fps)
    for job in Job:
        assert sum(job in jobs for jobs in frames) == pytest.approx(75, abs=1)


@pytest.mark.parametrize("fps", [24, 25, 30, 50, 60, 120])
def test_each_costly_job_has_a_frame_to_itself(fps):
    assert max(len(jobs - {Job.SEARCH}) for jobs in ten_seconds(fps)) == 1


def test_slow_video_has_every_job_in_every_frame():
    assert all(jobs == set(Job) for jobs in ten_seconds(10))
