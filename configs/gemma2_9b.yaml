# The published study: Gemma-2-9B with a GemmaScope SAE, on FineWeb (GPU)
pipeline: geometry
model:
  name: google/gemma-2-9b
  site: blocks.20.hook_resid_post
  stated_width: 3584
  stated_parameters: 9240000000
data:
  dataset: HuggingFaceFW/fineweb
  subset: sample-10BT
  tokens: 30000000
  context: 256
  shard_tokens: 32768
sae:
  release: gemma-scope-9b-pt-res
  id: layer_20/width_16k/average_l0_68
  width: 16384
  k: 68
steering:
  enabled: true
  candidates: 13
  nulls: 3
  prompts: 30
  types: [1, 2, 3]
  scales: [1, 5, 20]
  moves: [published, plain]
  tokens: 50
  sustain: 12
  trials: 60
judge:  # the paper's judge is Qwen2.5-72B: serve it, then set kind to chat, model and url
  kind: embedding
labels:
  enabled: true  # once judge.model names a chat model
clustering:
  clusters: [512, 768]
  min_firing: 0.00001
aanet:
  steps: 3000
  batch_size: 256
  rows: 10000
  bank_size: 1024
  vertices: elbow
tests:  # the published search: fit every cluster, and rank by shape
  screen: false
  candidates: 13
