"""The tracking study: does a model keep a given belief?"""
