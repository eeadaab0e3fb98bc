"""Signed updates of the firmware and the config, which start on trial. docs/service.md has the steps."""
