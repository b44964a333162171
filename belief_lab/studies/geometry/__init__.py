"""A blind search for beliefs in a residual stream; start at study.py."""
