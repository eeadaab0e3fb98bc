"""The sample that the SDK was released with. It is of format 1, so each of its frames is a lone picture."""

from pathlib import Path

FIRST_SAMPLE_PATH = Path(__file__).parents[2] / "fixtures/v1_sample.flimrec"
