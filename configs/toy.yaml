# A toy transformer on a five-part process, through the whole geometry pipeline
pipeline: geometry
process:
  components:
    - {kind: mess3, x: 0.05, a: 0.85}
    - {kind: mess3, x: 0.075, a: 0.90}
    - {kind: mess3, x: 0.10, a: 0.95}
    - {kind: bloch, alpha: 1.51, beta: 3.07}
    - {kind: bloch, alpha: 1.99, beta: 2.51}
transformer:
  steps: 2300
  batch_size: 40
  learning_rate: 0.003
model:
  site: blocks.1.hook_resid_post
data:
  tokens: 100000
  context: 16
sae:
  steps: 800
aanet:
  steps: 300
verdict:
  rows: 30000
tests:
  rows: 12000  # five components share the targets' variance, so each one's effects are small
steering:
  enabled: true
