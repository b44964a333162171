"""The maths of steering: edits of the residual stream, trials, and their scores."""
