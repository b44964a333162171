"""A blind search for the states that a model keeps, at every layer; start at study.py."""
