"""A run on disk: its folder, its state, its start, its scores and its cards."""
