# The six-row build of docs/parts.md: one Pi 5, and two units with a Pi camera and fifteen 4001E fan tips each.
version: 1

crop:
  # The boom's middle runs between two rows.
  row_offsets_mm: [250]

speed:
  max_m_s: 2.2

wheel:
  # 300 pulses, so 1200 edges, for each turn of a 400 mm wheel.
  edge_mm: 1.047

cameras:
  crop: {driver: picamera2}

# A 6 mm lens over pixels of 3.45 µm. The picture's long side lies across three rows.
crop_camera:
  along_px: 1088
  across_px: 1456
  height_mm: 2050
  focal_length_px: 1739
  # In a corner, clear of the ground that each frame decides.
  grey_board: {left_px: 8, top_px: 16, width_px: 48, height_px: 80}

row_camera: {enabled: false}

nozzles:
  count: 15
  pitch_mm: 100
  # A 40° fan is this wide 140 mm below its tip.
  height_mm: 140
  jet_across_mm: 102
  # Assumed: measure it on paper.
  jet_along_mm: 20
  flow_l_min: 0.379

# Assumed: `weedctl calibrate nozzles` measures them.
valves:
  open_delay_ms: 15
  close_delay_ms: 15

# These valves' shortest pulse through this tip is far over the usual 200 l/ha. Mix the tank for this window.
# At a crawl that pulse gives 540 l/ha as assumed above, and up to 700 with 17 ms to shut and an eighth more flow.
dose:
  min_l_ha: 200
  max_l_ha: 700

# `weedctl status` lists the boards' serial numbers and the cameras' connectors.
units:
  - {right_mm: -750, trigger_line: 23}
  - {right_mm: 750, trigger_line: 16}
