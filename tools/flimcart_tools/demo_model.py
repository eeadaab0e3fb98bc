"""The demo's model. `python -m flimcart_tools.demo_model` rebuilds it."""

from pathlib import Path

from flimcart_kernel import Model

DEMO_MODEL_PATH = Path(__file__).with_name("demo.flimmodel")

_PATIENTS = 40
_POINTS = 400
_SPECIFICITY = 0.80
_FIRST_SEED = 1000  # clear of the seeds that the demo scans


def build_demo_model() -> Model:
    """GODS on simulated healthy patients, with features from the kernel."""
    # The emulator imports this module for the path alone.
    import numpy as np

    from flimcart_kernel import Kernel, PointStatus, Settings, fit_reflection
    from flimcart_models.methods import gods_method
    from flimcart_models.training import Patient, train
    from flimcart_tools.simulation.detectors import parametric_calibration
    from flimcart_tools.simulation.pulses import Optics
    from flimcart_tools.simulation.scans import SimulatedCart, sweep
    from flimcart_tools.simulation.tissue import Cavity

    cart = SimulatedCart(parametric_calibration(), Optics(), _FIRST_SEED)
    tables = cart.tables(Settings())
    patients: list[Patient] = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + _PATIENTS):
        (block,) = cart.scan(Cavity(seed), sweep(_POINTS), _POINTS)
        if not patients:
            tables = fit_reflection(tables, block.shots, block.control_v)
        points = Kernel(tables).process_many(block.shots, block.control_v)
        features_ns = points.features_ns[points.status == PointStatus.OK]
        patients.append(Patient(str(seed), features_ns, np.zeros(len(features_ns), bool)))
    (trained,) = train(patients, [gods_method()], _SPECIFICITY)
    provenance = {"patients": _PATIENTS, "specificity_asked": _SPECIFICITY, **trained.choices}
    return trained.to_model(tables.settings, simulated=True, provenance=provenance)


if __name__ == "__main__":
    build_demo_model().save(DEMO_MODEL_PATH)
    print(f"Wrote {DEMO_MODEL_PATH}")
