"""The UV dose on the spot under the probe: how it is counted, and how it outlasts a restart."""
