"""Float64 reference, novelty models and their evaluation."""
