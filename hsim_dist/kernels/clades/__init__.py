"""Kernels that compare whole trees by their clades."""
