# Geometry in GPT-2 on --data.path, with an SAE trained on it
pipeline: geometry
model:
  name: openai-community/gpt2
  site: blocks.6.hook_resid_post
data:
  tokens: 200000
  context: 128
sae:
  architecture: topk
  width: 3072
  k: 32
  steps: 1000
  batch_size: 1024
  learning_rate: 0.005
steering:  # a reduced grid; gemma2_9b has the full one
  enabled: true
  candidates: 1
  nulls: 1
  prompts: 8
  types: [1, 3]
  scales: [1, 5]
  tokens: 20
  trials: 24
  context: 48
judge:
  kind: embedding
  examples: 12
labels:
  enabled: true  # once judge.model names a chat model
clustering:
  clusters: [150]
  min_firing: 0.0005
tests:
  candidates: 5
