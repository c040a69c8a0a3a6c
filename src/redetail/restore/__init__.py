"""Arrays in, arrays out: channels, alpha, depth, tiles, precision and references."""
