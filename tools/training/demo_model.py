"""Rewrites the demo's model: `make demo-model`."""

from dataclasses import replace

from flimcart_kernel import Model, Settings
from flimcart_models.training.deployed import train_deployed
from flimcart_models.training.thresholds import Recipe
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.simulation.cohorts.cavity_scans import KernelCart, training_scans

# Twice the paper's cohort.
_PATIENTS = 44
_WITH_CANCER = 6
_FIRST_SEED = 1000  # clear of the seeds that the demo scans


def build_demo_model() -> Model:
    """Trained as `flimcart train` would, on simulated cavities measured by the kernel."""
    recipe = Recipe(Settings())
    scans = training_scans(_FIRST_SEED, _PATIENTS, _WITH_CANCER, seconds=30, cart=KernelCart(_FIRST_SEED))
    model = train_deployed([scan.patient(str(index)) for index, scan in enumerate(scans)], recipe)
    provenance = {"patients": _PATIENTS, "specificity_asked": recipe.specificity, **model.provenance}
    return replace(model, simulated=True, contexts=("cavity",), provenance=provenance)


if __name__ == "__main__":
    DEMO_MODEL_PATH.write_bytes(build_demo_model().to_bytes())
    print(f"Wrote {DEMO_MODEL_PATH}")
