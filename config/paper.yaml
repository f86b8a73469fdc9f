# The rig of Nieuwenhuizen et al. (2010): its two cameras, its classifier, and walking pace.
# The cameras are those of the reference rig. The paper's rig carried no nozzles, so these are the reference rig's too.
version: 1

vision:
  # On real fields this classifier hits much of the crop, so the rig will not arm until
  # vision.accept_crop_damage is true.
  method: bayes

speed:
  max_m_s: 1
