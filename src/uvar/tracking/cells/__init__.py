"""The `sets` engine: a capped union of cells, each a box cut down by polygons over pairs of states."""
