"""The emulated operation: its scenario, the patient, the surgeon's hand, and the scene."""
