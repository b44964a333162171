"""Cached stages that any study may use. Each returns a typed handle that owns its files."""
