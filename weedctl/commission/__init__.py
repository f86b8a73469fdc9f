"""Setting a rig up: the checks of `doctor`, the measurements of `calibrate`, and the nozzle routines."""
