"""Probes of a rating in frozen representations of sentences; start at study.py."""
