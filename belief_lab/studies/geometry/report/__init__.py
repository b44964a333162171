"""The findings and figures of a geometry report."""
