"""Drawn fields: seeded, of any length, with the truth about every plant."""
