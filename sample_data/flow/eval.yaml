# A rollout round a cylinder. Plain HDF5 names no axes, so this file does.
prediction:
  path: prediction.h5
  dims: [sample, step, x, y, channel]
  channels: [u, v, p]
target:
  path: target.h5
  dims: [sample, step, x, y, channel]
  channels: [u, v, p]

mask: {path: obstacle.h5, invert: true}   # the file marks the solid, so score the rest

suite: data_standard
metrics:
  - vrmse                                 # with no `variance`, the target's own is used, and the report says so
