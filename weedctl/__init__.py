"""A spot sprayer controller that learns crop from weed as it drives."""
