"""Kernels that hold replicates against a reference, and cuts against the links between rows."""
