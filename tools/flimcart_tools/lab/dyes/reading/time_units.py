"""The units in which an instrument may give its times."""

from enum import StrEnum


class TimeUnit(StrEnum):
    PS = "ps"
    NS = "ns"
    US = "us"
    MS = "ms"
    S = "s"

    @classmethod
    def _missing_(cls, value: object) -> "TimeUnit | None":
        name = str(value).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
        return cls.__members__.get(name.upper())

    @property
    def ns(self) -> float:
        return {"ps": 1e-3, "ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}[self]
