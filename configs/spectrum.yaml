# Probe MiniLM, a SmolLM2 residual stream and TF-IDF on rated sentences (yours: --data.path)
pipeline: spectrum
representations:
  minilm:
    model: sentence-transformers/all-MiniLM-L6-v2
  smollm2:
    model: HuggingFaceTB/SmolLM2-135M
    site: blocks.19.hook_resid_post  # two thirds of the way up, like the paper's layer 24 of 36
    layer_sweep: true
