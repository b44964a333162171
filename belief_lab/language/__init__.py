"""Reading, steering and questioning language models."""
