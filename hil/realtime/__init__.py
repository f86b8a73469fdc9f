"""The simulated rig on the wall clock, wired to a real `weedctl run`."""
