"""The config schema. Nothing here imports a heavy library, so a typo fails at once."""
