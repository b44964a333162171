"""The atlas's findings and tables."""
