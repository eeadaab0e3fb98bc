"""Stand-ins and rigs for the box: its devices, its kernel and its whole loop on a fake clock."""
