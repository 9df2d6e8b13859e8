lr: 0.001
eval:
  batch_size: 128
data:
  batch_size: 128  # as in the paper
