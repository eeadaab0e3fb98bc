"""Finding the aiming beam in the robot's video, and dating each sighting."""
