"""Tables as people and spreadsheets save them, and the points table that is read from one."""
