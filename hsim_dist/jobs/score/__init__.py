"""Every tree against known classes, at every level."""
