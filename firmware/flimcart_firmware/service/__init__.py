"""What keeps a box in service without a shell: its files, its log, its health and its updates."""
