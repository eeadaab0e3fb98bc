"""For labs: analysing scans, and training and evaluating on cohorts."""
