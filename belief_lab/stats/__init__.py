"""Splits, resampling and corrections."""
