"""`python -m flimcart doctor`, for a host that has the SDK alone."""

import argparse
import sys

from flimcart.client import doctor

parser = argparse.ArgumentParser("python -m flimcart", description=doctor.__doc__)
parser.add_argument("command", choices=["doctor"])
parser.parse_args()
sys.exit(doctor.run())
