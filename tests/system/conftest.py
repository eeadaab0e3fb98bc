import pytest

from support.stalls import MACHINE


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("flaky") and item.config.pluginmanager.hasplugin("rerunfailures"):
        MACHINE.restart()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and item.get_closest_marker("flaky"):
        report.sections.append(("longest stall of the machine", f"{MACHINE.longest_ms:.0f} ms"))
    return report


def pytest_unconfigure():
    MACHINE.close()
