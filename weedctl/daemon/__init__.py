"""`weedctl run`: the processes that wire real devices to the core."""
