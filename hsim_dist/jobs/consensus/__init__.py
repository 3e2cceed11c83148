"""What many trees agree on: consensus clusters at each level, and support for clades."""
