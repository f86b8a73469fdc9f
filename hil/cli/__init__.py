"""The commands that the simulator adds to `weedctl`."""
