# Sugar beet at four to eight leaves, under the reference rig.
version: 1

crop:
  # 450 is as common: measure the drill.
  row_spacing_mm: 500
  canopy_height_mm: 80
  margin_mm: 10
