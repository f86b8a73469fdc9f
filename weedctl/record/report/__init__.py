"""The map and the spray record, from one or more logs."""
