"""Finds, for each part of a small image, the same part of a sharp reference, and warps it into place.

Nothing here is learned. The input is cut into overlapping patches, one for each cell of a grid. Each cell gets an
affine map into the reference: a few from an exhaustive search over position, scale and rotation, the rest from
their neighbours, and all of them refined below a pixel. This runs from coarse to fine, so the cost is near linear.

Coordinates are (x, y), with a pixel's centre at +0.5.
"""
