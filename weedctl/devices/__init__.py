"""Thin adapters for real devices. None of them waits, so one loop can serve them all."""
