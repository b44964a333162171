# What `python -m belief_lab.check` runs, and how far each result may lie from the CPU's
geometry:
  config:
    base: gpt2
    model: {name: model, site: blocks.1.hook_resid_post}
    data: {path: corpus.txt, tokens: 6000, context: 32, shard_tokens: 2000}
    sae: &sae {width: 64, k: 8, steps: 100, batch_size: 128}
    clustering: &clustering {clusters: [3]}
    subspaces: &subspaces {max_dimension: 4, rows: 1000}
    aanet: &aanet {steps: 40, max_vertices: 3, batch_size: 32, rows: 200, restarts: 1, final_restarts: 1}
    tests: &tests {rows: 400, candidates: 1}
    verdict: &verdict {resamples: 100}
    steering: {candidates: 1, nulls: 1, prompts: 3, tokens: 4, sustain: 1, trials: 6}
    judge: {encoder: model, examples: 4}
  compare: {sae.loss_clean: 0.02, sae.loss_spliced: 0.05, sae.variance_explained: 0.03}
toy:
  config:
    base: mess3
    model: {site: blocks.1.hook_resid_post}
    transformer: {layers: 2, width: 16, heads: 2, mlp_width: 32, steps: 100, warmup_steps: 10}
    data: {tokens: 4000}
    sae: *sae
    clustering: *clustering
    subspaces: *subspaces
    aanet: *aanet
    tests: *tests
    verdict: *verdict
  compare: {model.kl_to_optimal: 0.005, sae.variance_explained: 0.03}
