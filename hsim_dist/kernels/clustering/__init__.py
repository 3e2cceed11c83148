"""Kernels that make trees from tables."""
