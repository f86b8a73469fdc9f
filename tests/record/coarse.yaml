# The reference rig with coarse cameras, for `make replay-log`.
version: 1
crop_camera:
  along_px: 464
  across_px: 346
  focal_length_px: 464
  grey_board: {left_px: 6, top_px: 204, width_px: 32, height_px: 54}
row_camera: {width_px: 160, height_px: 120, focal_length_px: 121}
