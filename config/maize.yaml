# Maize at two to four leaves, under the reference rig, whose bar treats the 500 mm nearest the row.
version: 1

crop:
  row_spacing_mm: 750
  canopy_height_mm: 150
  # Long thin leaves move in the wind between the camera and the nozzles.
  margin_mm: 20

vision:
  sensitivity: careful
