"""Files to pixels and back. No other package knows an image library."""
