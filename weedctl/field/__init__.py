"""Folders of field photos: reading them, driving over them, and writing what was decided."""
