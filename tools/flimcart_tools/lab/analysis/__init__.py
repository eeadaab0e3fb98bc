"""Running the kernel on files: lab scans, and single measured decays."""
