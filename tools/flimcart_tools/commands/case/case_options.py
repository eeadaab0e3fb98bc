"""The options that the commands which record a case have in common."""

from typing import Annotated

from typer import Option

from flimcart.recording.identity import Identity
from flimcart_kernel import InputError

_PANEL = "Who the case is of. Only the recording and its report get these"

PatientId = Annotated[str, Option(help="The hospital's number for the patient.", rich_help_panel=_PANEL)]
Accession = Annotated[str, Option(help="The accession number of the order.", rich_help_panel=_PANEL)]
Site = Annotated[str, Option(help="Such as 'palatine tonsil'.", rich_help_panel=_PANEL)]
Side = Annotated[str, Option(help="left, right, midline or bilateral.", rich_help_panel=_PANEL)]
Operator = Annotated[str, Option(help="Who runs the cart.", rich_help_panel=_PANEL)]
AllFrames = Annotated[
    bool, Option("--all-frames", help="Record idle video too, with whatever a withdrawn scope shows.")
]


def identity_from(patient_id: str, accession: str, site: str, side: str, operator: str) -> Identity:
    try:
        return Identity(
            patient_id=patient_id, accession_number=accession, site=site, side=side, operator=operator
        )
    except ValueError as error:
        raise InputError(str(error)) from error
