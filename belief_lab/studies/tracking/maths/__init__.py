"""The maths of the tracking study: how well a known belief is read, and what that proves."""
