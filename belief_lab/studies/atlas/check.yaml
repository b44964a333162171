# What `python -m belief_lab.check` runs, and how far each result may lie from the CPU's
atlas:
  config:
    base: atlas
    model: {name: model}
    data: {tokens: 6000, context: 32}
    verdict: {swapped_tokens: 1000}
  compare: {searched.passed: 0, data.tokens: 0}
