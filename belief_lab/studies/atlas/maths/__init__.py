"""The maths of the atlas: rows of activations in, readers of states out."""
