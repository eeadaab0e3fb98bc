"""The results of a study, as a page, tables and figures."""
