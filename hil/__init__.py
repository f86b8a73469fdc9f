"""The simulated rig: field, optics, vehicle, virtual devices, faults and scoring."""
