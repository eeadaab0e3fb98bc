"""The analysis of a recording: its raw shots through the kernel again."""
