import pytest


@pytest.fixture
def cart(tmp_path):
    from fake_box import FakeBox

    return FakeBox(tmp_path)
