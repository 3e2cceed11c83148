"""Kernels that read Newick and NEXUS text."""
