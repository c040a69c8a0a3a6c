"""Checkpoints: our own format, other projects' layouts, and the catalogue."""
