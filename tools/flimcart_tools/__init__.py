"""The `flimcart` command: emulator, lab file readers, viewer, reports and benchmarks."""
