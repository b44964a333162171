"""Probes of a rated spectrum and the tests around them: arrays in, frozen results out.

Axis names: `rows` are sentences, `width` is a representation's size, `tiers` are numbered from
0 in their order, and `draws` are relabellings or control directions.
"""
