"""Clustering tables: distances, built-in methods, users' clusterers and resampling."""
