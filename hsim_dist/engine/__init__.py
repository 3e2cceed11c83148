"""Clusters, the driver and progress: the only Dask code."""
