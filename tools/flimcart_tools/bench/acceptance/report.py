"""A pass or fail report with plots, as one HTML file, and the same verdicts as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from flimcart_tools.files.output import print_table
from flimcart_tools.files.writing.kinds import json_with, stamped
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import figure_uri
from flimcart_tools.files.writing.tables import write_json


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    measured: str
    limit: str


class Report:
    """Claims its two files, so make it before the run.

    `telling_fact` is a key that only this kind of report has, by which it knows an earlier one to replace.
    """

    def __init__(self, outputs: Outputs, folder: Path, telling_fact: str) -> None:
        self._page = outputs.claim(folder / "report.html", stamped)
        self._verdicts = outputs.claim(folder / "report.json", json_with("passed", "checks", telling_fact))

    def write(self, title: str, facts: dict[str, object], checks: Sequence[Check], figure: Figure) -> bool:
        """Write both files, and print the verdicts. Returns whether all passed."""
        passed = all(check.passed for check in checks)
        figure.suptitle(title)
        write_page(
            self._page,
            "bench/acceptance/report.html",
            title=title,
            simulated=bool(facts["simulated"]),
            passed=passed,
            checks=checks,
            facts=facts,
            plots=figure_uri(figure),
        )
        write_json(self._verdicts, {"passed": passed, **facts, "checks": list(map(asdict, checks))})
        rows = [(each.name, _verdict(each.passed), each.measured, each.limit) for each in checks]
        print_table(title, [("Check", "Result", "Measured", "Limit"), *rows])
        print(f"{_verdict(passed)}. The report is {self._page.path}")
        return passed


def _verdict(passed: bool) -> str:
    return "PASS" if passed else "FAIL"
