"""Every pair of trees, a tile at a time."""
