"""The maths of belief geometry: arrays in, frozen results out."""
