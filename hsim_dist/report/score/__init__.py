"""The findings and figures of a score."""
