# What `python -m belief_lab.check` runs, and how far each result may lie from the CPU's
spectrum:
  config:
    pipeline: spectrum
    representations:
      sentences: {model: model}
      stream: {model: model, site: blocks.1.hook_resid_post, pooling: mean, layer_sweep: true}
    splits: {count: 2}
    probes: {permutations: 4}
    mlp: {epochs: 2}
    layers: {splits: 2}
    umap: {enabled: false}
  compare: {representations.sentences.ridge.r2: 0.01, representations.stream.ridge.r2: 0.01}
