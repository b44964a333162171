"""Steering toward a vertex: the trials, the stages that write and judge, and the scores."""
