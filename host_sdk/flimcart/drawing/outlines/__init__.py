"""The lines, rings and labels that are drawn over a map: regions, marks, the cavity and what was missed."""
