"""Trees, their columns, their levels and their leaves."""
