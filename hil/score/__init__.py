"""Scores a run by where its droplets landed."""
