"""Hidden Markov processes: sampling and exact beliefs."""
