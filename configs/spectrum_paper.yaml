# The spectrum paper's five representations and TF-IDF; for a GPU
pipeline: spectrum
representations:
  bge:
    model: BAAI/bge-large-en-v1.5
  mpnet:
    model: sentence-transformers/all-mpnet-base-v2
  minilm:
    model: sentence-transformers/all-MiniLM-L6-v2
  qwen3_embedding:
    model: Qwen/Qwen3-Embedding-0.6B
  qwen2_5:
    model: Qwen/Qwen2.5-3B-Instruct
    site: blocks.23.hook_resid_post  # "layer 24": Hugging Face's hidden_states[24]
    layer_sweep: true
    start_token: false
probes:  # fixed, as published; these penalties suit sentence models and underrate a residual stream
  alpha: 1.0
  c: 1.0
  centre: false
