# The negative control: toy on visible Markov chains, where no belief is needed
base: toy
process:
  components:
    - {kind: markov, states: 3, stay: 0.90}
    - {kind: markov, states: 3, stay: 0.85}
    - {kind: markov, states: 3, stay: 0.80}
    - {kind: markov, states: 4, stay: 0.70}
    - {kind: markov, states: 4, stay: 0.55}
