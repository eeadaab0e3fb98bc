"""Stand-ins and inputs for the host SDK: threads, wires, carts, video and cases."""
