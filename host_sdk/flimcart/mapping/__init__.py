"""A scan's points in tissue coordinates, and the regions among them."""
