"""Workers cluster a table, or resampled copies of it, straight into an ensemble."""
