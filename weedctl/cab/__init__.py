"""The operator's page, served from outside the control path."""
