"""Signed updates of the firmware and the config, which start on trial."""
