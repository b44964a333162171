# What `python -m belief_lab.check` runs, and how far each result may lie from the CPU's
tracking:
  config:
    base: in_context
    model: {name: model}
    data: {tokens: 3200, context: 40}
    patching: {trials: 20, windows: [1, 3]}
  compare: {best.r2: 0.02, behaviour.kl: 0.02}
