"""The keys of a scenario that say who the emulated patient is."""

from dataclasses import fields
from typing import Annotated

from pydantic import BaseModel, Field

from flimcart_tools.simulation.patches import Patch, Shape
from flimcart_tools.simulation.tissue import Cavity, Population

_Shift = Annotated[float, Field(ge=-10, le=10)]
_Cover = Annotated[float, Field(ge=0, le=0.9)]


class PatientKeys(BaseModel):
    seed: int = Field(default=0, ge=0)
    typical_patient: bool = False  # exactly the population's mean, and not one drawn from it
    patch_radius: float = Field(default=Patch.radius, ge=0, le=2)  # in frame widths; 0 is a clear cavity
    patch_shape: Shape = Patch.shape
    patch_x: float = Field(default=Patch.x, ge=0, le=1)
    patch_y: float = Field(default=Patch.y, ge=0, le=1)
    # If given, exactly this. Otherwise the population's, with the patient's own contrast.
    patch_shorter_ns: tuple[_Shift, _Shift, _Shift] | None = None
    cautery_longer_ns: tuple[_Shift, _Shift, _Shift] = Population.cautery_longer_ns
    fat_longer_ns: tuple[_Shift, _Shift, _Shift] = Population.fat_longer_ns
    cautery_fraction: _Cover = Population.cautery_fraction
    fat_fraction: _Cover = Population.fat_fraction
    film_fraction: _Cover = Population.film_fraction
    noise: float = Field(default=Population.noise, ge=0, le=3)  # over the measured specimen's

    def population(self) -> Population:
        given = {each.name: getattr(self, each.name) for each in fields(Population)}
        return Population(**{name: value for name, value in given.items() if value is not None})

    def cavity(self, aspect: float) -> Cavity:
        contrast = 1.0 if self.patch_shorter_ns else None
        patch = Patch(self.patch_x, self.patch_y, self.patch_radius, contrast, self.patch_shape)
        return Cavity(
            self.seed, patch if patch.radius else None, self.population(), aspect, self.typical_patient
        )
