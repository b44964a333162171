# toy with the paper's settings (GPU)
base: toy
transformer:
  targets: sampled
  steps: 6000
  batch_size: 2048
  learning_rate: 0.0001
  warmup_steps: 2000
  decay: false
data:
  tokens: 1000000
sae:
  architecture: topk
  width: 512
  k: 12
  steps: 6000
clustering:
  clusters: [6]
  min_firing: 0.01
aanet:
  steps: 3000
  batch_size: 256
  learning_rate: 0.001
  extrema_decay: true
  restarts: 3
  bank_size: 1024
  vertices: elbow
tests:
  screen: false
verdict:
  rows: 100000
