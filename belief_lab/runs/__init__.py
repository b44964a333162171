"""The run folder, its cached stages, and how they are launched."""
