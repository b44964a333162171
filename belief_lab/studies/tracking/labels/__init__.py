"""The labelled config: the user's files, the texts taken from them, and the test of use."""
