"""Geometry and overlaps. Boxes are `[..., 4]`, `(x1, y1, x2, y2)`, continuous; or else `RotatedBoxes`."""
