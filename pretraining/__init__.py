"""Makes the weights that `fit xray` starts from. They have seen simulated scans only."""
