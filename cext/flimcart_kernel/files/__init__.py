"""How calibrations, models and tables are stored."""
