"""Simulated tissue, detectors and pulses, for the emulator, cohorts, training and benchmarks."""
