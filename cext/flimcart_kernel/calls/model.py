"""A trained model, in the form that the kernel scores."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from flimcart_kernel.calls.planes import MAX_OFFSET, Planes
from flimcart_kernel.calls.tissues import KIND_ARRAYS, KIND_NUMBERS, DrySpectrum, Kinds, Shares
from flimcart_kernel.errors import InputError
from flimcart_kernel.files.container import Arrays, Stored
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_kernel.settings import FEATURES_A_CHANNEL, QUANTILES, Settings

MAX_PLANES = 64  # around one kind of tissue
MAX_SITES = 16
BLOOD_CHANNELS = 3  # that it takes to tell blood
MAX_RULE_CHARACTERS = 12_000  # it travels in every status


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """GODS's planes around tissue. A score above zero is cancer.

    With `kinds`, each kind has an equal share of the planes, and the scores adapt to the patient. Without,
    this is the paper's model: planes on the CDT, and a score that is the distance outside them.

    Raises:
        InputError: if its parts do not fit each other, or are beyond the kernel's limits.
    """

    KIND = "model"
    VERSION = 3

    planes: Planes
    threshold: float  # taken off every score
    settings: Settings  # only its feature settings are stored
    simulated: bool
    provenance: dict[str, Any] = field(default_factory=dict)
    kinds: Kinds | None = None
    spectrum: DrySpectrum | None = None  # None cannot tell blood
    region_threshold: float | None = None  # of format 2, on the mean score of a neighbourhood
    contexts: tuple[str, ...] | None = None  # of the scans that it was trained on; None is unknown
    calibrations: tuple[str, ...] = ()  # their fingerprints
    sites: dict[str, "Model"] = field(default_factory=dict)  # one for each anatomical site that gains by it
    finding_rule: str | None = None  # for the host and the lab: `flimcart_findings.Rule`, as JSON

    def __post_init__(self) -> None:
        self._check_planes()
        self._check_rule_and_thresholds()
        self._check_sites()

    def _check_planes(self) -> None:
        rows, columns = self.planes.weights.shape
        count, width = self.kinds.centres.shape if self.kinds else (1, columns)
        if rows % count or rows > MAX_PLANES * count or columns != width:
            raise InputError(f"a model has 1 to {MAX_PLANES} planes around each kind of tissue")
        if self._features % self._features_a_channel or not 1 <= self.channels <= MAX_CHANNELS:
            raise InputError(f"a model takes the features of 1 to {MAX_CHANNELS} channels")
        if self.kinds and self.kinds.shares and self.kinds.shares.of_light.weights.shape[1] != self.channels:
            raise InputError("the model's shares of the light are not of its own channels")

    def _check_rule_and_thresholds(self) -> None:
        rule = self.finding_rule or ""
        if len(rule) > MAX_RULE_CHARACTERS or not rule.isascii():
            raise InputError(
                f"the model's rule for findings must be ASCII, of up to {MAX_RULE_CHARACTERS} characters"
            )
        if self.spectrum and self.channels < BLOOD_CHANNELS:
            raise InputError("a model needs three channels to tell blood")
        thresholds = [self.threshold, self.region_threshold or 0]
        if self.spectrum:
            thresholds += self.spectrum
        if not (np.abs(thresholds) < MAX_OFFSET).all():
            raise InputError("the model's thresholds are not finite, or too large for the kernel")

    def _check_sites(self) -> None:
        all_fit = all(not own.sites and own.channels == self.channels for own in self.sites.values())
        if len(self.sites) > MAX_SITES or not all_fit:
            raise InputError(
                f"a model has up to {MAX_SITES} sites, each with its channels and no sites of its own"
            )

    def site_named(self, name: str | None) -> str | None:
        """The model's own spelling of a site, or None if it holds no such one."""
        wanted = (name or "").casefold().split()
        return next((own for own in self.sites if own.casefold().split() == wanted), None)

    def for_site(self, name: str | None) -> "Model":
        """The model that calls a scan of this site: its own, or else this general one."""
        own = self.site_named(name)
        return self if own is None else self._site_models[own]

    @cached_property
    def _site_models(self) -> dict[str, "Model"]:
        """What a model may call, and what it was trained on, are said once for all of its sites."""
        shared = ("settings", "simulated", "provenance", "contexts", "calibrations")
        values = {name: getattr(self, name) for name in shared}
        return {name: replace(own, **values) for name, own in self.sites.items()}

    @property
    def channels(self) -> int:
        """How many channels it was trained with."""
        return self._features // self._features_a_channel

    @property
    def needs_shape(self) -> bool:
        """Whether it reads more of a decay than its mean lifetime."""
        if not self.kinds:
            return True
        shape_weights = self.kinds.reduction.weights[:, : -self.channels]  # the lifetimes come last
        return bool(shape_weights.any())

    @property
    def _features(self) -> int:
        first_map = self.kinds.reduction if self.kinds else self.planes
        return int(first_map.weights.shape[1])

    @property
    def _features_a_channel(self) -> int:
        return FEATURES_A_CHANNEL if self.kinds else QUANTILES

    def require_compatible(self, settings: Settings, channels: int) -> None:
        """Raises InputError unless these settings and channels make features as the training's did."""
        ours = {**self.settings.features(), "channels": self.channels}
        theirs = {**settings.features(), "channels": channels}
        differences = [
            f"{name} {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name]
        ]
        if differences:
            raise InputError(
                f"the model was trained with {'; '.join(differences)}; train one with the settings in use"
            )

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        fields: dict[str, Any] = {
            "features": self.settings.features(),
            "threshold": self.threshold,
            "simulated": self.simulated,
            "provenance": self.provenance,
            "spectrum": self.spectrum._asdict() if self.spectrum else None,
            "region_threshold": self.region_threshold,
            "contexts": self.contexts,
            "calibrations": self.calibrations,
            "finding_rule": self.finding_rule,
        }
        arrays = {"weights": self.planes.weights, "offsets": self.planes.offsets}
        if self.kinds:
            fields["kinds"], kind_arrays = _parts_of_kinds(self.kinds)
            arrays |= kind_arrays
        if self.sites:
            fields["sites"] = {}
        for number, (site, own) in enumerate(self.sites.items()):
            fields["sites"][site], own_arrays = own._parts()
            arrays |= {f"site{number}.{name}": array for name, array in own_arrays.items()}
        return fields, {name: array.astype(np.float64) for name, array in arrays.items()}

    @classmethod
    def _from_parts(cls, fields: dict[str, Any], arrays: Arrays) -> Self:
        """Format 1 has the first four fields alone, and format 2 no shares and no rule for findings."""
        kinds = fields.get("kinds")
        spectrum = fields.get("spectrum")
        contexts = fields.get("contexts")
        region_threshold = fields.get("region_threshold")
        finding_rule = fields.get("finding_rule")
        sites = {}
        for number, (site, own_fields) in enumerate(dict(fields.get("sites", {})).items()):
            prefix = f"site{number}."
            own = {
                name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)
            }
            sites[site] = Model._from_parts(own_fields, own)
        return cls(
            planes=Planes(arrays["weights"], arrays["offsets"]),
            threshold=float(fields["threshold"]),
            settings=Settings(**fields["features"]),
            simulated=bool(fields["simulated"]),
            provenance=dict(fields["provenance"]),
            kinds=None if kinds is None else _kinds_from_parts(kinds, arrays),
            spectrum=None if spectrum is None else DrySpectrum(**spectrum),
            region_threshold=None if region_threshold is None else float(region_threshold),
            contexts=None if contexts is None else tuple(map(str, contexts)),
            calibrations=tuple(map(str, fields.get("calibrations", ()))),
            sites=sites,
            finding_rule=None if finding_rule is None else str(finding_rule),
        )


def _parts_of_kinds(kinds: Kinds) -> tuple[dict[str, Any], Arrays]:
    fields: dict[str, Any] = {"healthy": kinds.healthy}
    fields |= {name: float(getattr(kinds, name)) for name in KIND_NUMBERS}
    arrays = {"reduction": kinds.reduction.weights, "reduction_offsets": kinds.reduction.offsets}
    arrays |= {name: getattr(kinds, name) for name in KIND_ARRAYS}
    if kinds.shares:
        for name, planes in kinds.shares._asdict().items():
            arrays[name] = planes.weights
            arrays[f"{name}_offsets"] = planes.offsets
    return fields, arrays


def _kinds_from_parts(fields: dict[str, Any], arrays: Arrays) -> Kinds:
    def planes(name: str) -> Planes:
        return Planes(arrays[name], arrays[f"{name}_offsets"])

    values: dict[str, Any] = {name: float(fields[name]) for name in KIND_NUMBERS}
    values |= {name: arrays[name] for name in KIND_ARRAYS}
    if "of_light" in arrays:
        values["shares"] = Shares(planes("of_light"), planes("without_light"))
    return Kinds(planes("reduction"), int(fields["healthy"]), **values)
