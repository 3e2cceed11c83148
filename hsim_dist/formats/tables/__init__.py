"""The table that trees are built from, out of any file or object that holds one."""
