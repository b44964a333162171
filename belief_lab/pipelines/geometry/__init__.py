"""The geometry pipeline."""
