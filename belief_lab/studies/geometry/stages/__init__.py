"""The cached stages of the geometry study, from the SAE to the verdict."""
