from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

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
    if not SHARED_DATA.is_dir():
        pytest.skip("the third-party data in ../shared/data is absent")
    return SHARED_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where the shared data is present, a test that wants it may not skip."""
    report = yield
    if report.skipped and "shared_data" in item.fixturenames and SHARED_DATA.is_dir():
        report.outcome = "failed"
    return report
