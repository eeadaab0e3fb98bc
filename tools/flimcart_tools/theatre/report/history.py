"""What a recording's messages say of each scan's points, and of what was lost."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from flimcart.recording.layout import Tally, status_in
from flimcart.recording.reader import Recording
from flimcart.recording.scans import STATUS_KINDS, ScanKey, recorded_scans
from flimcart_protocol.messages import Measurement


@dataclass
class ScanHistory:
    outcomes: Counter[str] = field(default_factory=Counter)  # of each point: its call, or why it has none
    end: str | None = None  # None if the recording does not reach it
    seconds: float = 0.0


@dataclass
class History:
    of_scan: dict[ScanKey, ScanHistory]
    losses: dict[str, int]  # with those that are zero
    simulated: bool


def read_history(recording: Recording) -> History:
    scans = recorded_scans(recording)
    of_scan: dict[ScanKey, ScanHistory] = defaultdict(ScanHistory)
    tally = Tally()
    box_losses: Counter[str] = Counter()
    latest = recording.info.status
    simulated = latest.simulated
    for message, host_ns in recording.messages(Measurement, Tally, *STATUS_KINDS):
        if isinstance(message, Measurement):
            key = latest.case, message.scan
            if key in scans and host_ns <= scans[key].ended_host_ns:
                of_scan[key].outcomes[message.label or message.status] += 1
                of_scan[key].seconds = (message.device_ns - (scans[key].device_ns or 0)) / 1e9
        elif isinstance(message, Tally):
            tally = message
        status = status_in(message)
        if status:
            if status.scan and status.scan.end:
                of_scan[status.scan.case, status.scan.number].end = status.scan.end
            for name in ("missed_triggers", "overruns", "frames_dropped"):
                # A restart takes a counter back to 0.
                box_losses[name] += max(getattr(status.counters, name) - getattr(latest.counters, name), 0)
            latest = status
            simulated |= status.simulated
    for key, scan in scans.items():
        of_scan[key].outcomes["lost"] = max(scan.points - of_scan[key].outcomes.total(), 0)
    losses = {
        "points": sum(of_scan[key].outcomes["lost"] for key in scans),
        "shots": box_losses["missed_triggers"] + box_losses["overruns"],
        "box_frames": box_losses["frames_dropped"],
        "recorder_frames": tally.video_frames_dropped,
        "idle_frames": tally.video_frames_left_out,
        "link_messages": tally.messages_missing,
        "recorder_messages": tally.messages_dropped,
    }
    return History(of_scan, losses, simulated)
