"""How a host knows a cart, whatever VID and PID its integrator chose."""

USB_PRODUCT = "FLIm cart"
USB_INTERFACE = (0xFF, 0x46, 0x4C)  # class, subclass, protocol
