"""Kernels that find what many trees agree on."""
