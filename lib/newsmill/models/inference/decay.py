"""What the jobs, the replay and the server must agree on about decayed counts."""

import math

import numpy as np

from newsmill.warehouse.schemas import HALF_LIFE_HOURS

# After this many half-lives a click weighs under a thousandth, and the costly counts leave it out.
HORIZON = 10
FAINTEST = 0.5**HORIZON
# Averages the rates that the half-lives give, so that the long ones decide on a quiet site.
TO_HOURLY = np.array([math.log(2) / h for h in HALF_LIFE_HOURS.values()]) / len(HALF_LIFE_HOURS)
