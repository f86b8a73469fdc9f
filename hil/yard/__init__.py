"""A simulated rig in a yard, moved by hand, for practising and testing `weedctl calibrate`."""
