"""Find the geometry a model uses for a hidden variable, and test whether it is real."""
