# A toy transformer on RRXOR, probed by layer, on all layers joined, and over training
pipeline: tracking
process:
  components:
    - {kind: rrxor, p1: 0.5, p2: 0.5}
transformer:
  layers: 4
  width: 64
  mlp_width: 256
  steps: 2000
data:
  tokens: 20000
  context: 10
patching:
  trials: 300
