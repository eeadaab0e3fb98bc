from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With several workers, one takes every test that runs in real time, so that no two emulators compete."""
    if config.pluginmanager.hasplugin("xdist"):
        live = {item.path for item in items if item.get_closest_marker("flaky")}
        for item in items:
            item.add_marker(pytest.mark.xdist_group("live" if item.path in live else item.path.stem))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data in ../shared/data is absent")
    return folder
