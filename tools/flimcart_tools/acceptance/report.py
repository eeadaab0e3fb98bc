"""A pass or fail report with plots, as one HTML file, and the same verdicts as JSON."""

import base64
import html
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from flimcart_tools.files.output import print_table, replacing

_STYLE = (
    "body{font:15px sans-serif;max-width:62em;margin:2em auto}td,th{padding:.3em .8em;text-align:left}"
    "tr{border-top:1px solid #ccc}table{border-collapse:collapse}img{width:100%}"
    ".PASS{color:#067d17}.FAIL{color:#c00;font-weight:bold}"
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    measured: str
    limit: str


def write_report(
    out: Path, title: str, facts: dict[str, object], checks: Sequence[Check], figure: Figure
) -> bool:
    """Also prints the verdicts. Returns whether all passed."""
    passed = all(check.passed for check in checks)
    rows = [(each.name, _verdict(each.passed), each.measured, each.limit) for each in checks]
    header = ("Check", "Result", "Measured", "Limit")
    png = io.BytesIO()
    figure.suptitle(title)
    figure.savefig(png, format="png", dpi=110)
    cells = (
        f'<td>{html.escape(name)}<td class="{verdict}">{verdict}'
        f"<td>{html.escape(found)}<td>{html.escape(limit)}"
        for name, verdict, found, limit in rows
    )
    with replacing(out / "report.html") as page:
        page.write(
            f'<!doctype html><meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
            f'<h1>{html.escape(title)}: <span class="{_verdict(passed)}">{_verdict(passed)}</span></h1>'
            f"<table><tr><th>{'<th>'.join(header)}<tr>{'<tr>'.join(cells)}</table>"
            f'<img alt="Plots" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"><p>'
            + "<br>".join(html.escape(f"{name}: {value}") for name, value in facts.items())
        )
    with replacing(out / "report.json") as file:
        json.dump({"passed": passed, **facts, "checks": list(map(asdict, checks))}, file, indent=2)
    print_table(title, [header, *rows])
    print(f"{_verdict(passed)}. The report is {out / 'report.html'}")
    return passed


def _verdict(passed: bool) -> str:
    return "PASS" if passed else "FAIL"
