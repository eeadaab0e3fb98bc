import pytest


@pytest.fixture
def cart(tmp_path):
    from support.box.fake_box import FakeBox

    return FakeBox(tmp_path)
