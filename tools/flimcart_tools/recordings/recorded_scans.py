"""The scans in a recording. They move here once the labeller imports them from here."""

from flimcart_tools.lab.analysis.recorded_scans import RecordedScan, ScanKey, recorded_scans, total_points

__all__ = ["RecordedScan", "ScanKey", "recorded_scans", "total_points"]
