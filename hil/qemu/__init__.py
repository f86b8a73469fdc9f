"""Checks that need a real kernel and real systemd. `run.sh` boots a virtual machine and runs them in it."""
