# One Mess3 process: the fractal belief simplex
base: toy
process:
  components:
    - {kind: mess3, x: 0.05, a: 0.85}
transformer:
  width: 64
  mlp_width: 256
  steps: 1200
  batch_size: 64
  learning_rate: 0.002
sae:
  width: 64
  k: 4
  steps: 600
clustering:
  clusters: [2]
tests:
  rows: 4000
