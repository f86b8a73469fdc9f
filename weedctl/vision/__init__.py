"""Pixels to classified ground. No I/O, no clock."""
