"""Classified ground to timed valve states. No I/O, no clock."""
