"""The smooth maps: the tint of what has been assessed, and maps of a lifetime or a share of the light."""
