"""Trees, their levels and their leaves; clustering and resampling."""
