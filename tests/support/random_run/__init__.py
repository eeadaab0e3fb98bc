"""The whole box on a fake clock, through random faults and commands."""
