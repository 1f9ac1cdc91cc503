"""Each feature's time beside its peer or its floor, as ratios from one run."""
