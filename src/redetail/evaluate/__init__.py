"""Scores models by the papers' protocols."""
