"""Kernels that count the matching matrices of trees' cuts."""
