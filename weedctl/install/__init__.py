"""Setting a rig up: the service on its computer, and the firmware on its valve board."""
