"""The ensemble and result stores: the only zarr code."""
