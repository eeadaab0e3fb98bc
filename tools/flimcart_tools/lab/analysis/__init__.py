"""Lifetimes, calls and findings from a file: a lab scan, a recording or a points table.

A `Request` opens the right kind of `Analysis`, which gives its points a block at a time. `columns` turns each
block into a table's columns, and `results/` writes or keeps those.
"""
