"""The page, its style, and the figures that studies share."""
