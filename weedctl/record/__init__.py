"""The log format, the recorder, replay and reports."""
