"""`flimcart anonymise`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def anonymise(
    recording: Annotated[Path, Argument(help="A recording of a case. It is not changed.")],
    out: Annotated[Path, Option(help="The copy to write (.flimrec).")],
    overwrite: Overwrite = False,
) -> None:
    """Copy a recording for sharing, with no identity, date, case number, serial numbers or marks' text."""
    from flimcart_tools.files.output import note
    from flimcart_tools.files.writing.kinds import irreplaceable
    from flimcart_tools.theatre.anonymising import anonymise_recording

    output = Outputs("anonymise", [recording], overwrite=overwrite).claim(out, irreplaceable)
    left_out, flaws = anonymise_recording(recording, output)
    for flaw in flaws:
        note(f"{recording}: {flaw}.")
    for what, count in left_out.items():
        note(f"Left out {count} {what}.")
    print(f"Wrote {out}. Look at its video before you share it: text that is burnt into it stays.")
