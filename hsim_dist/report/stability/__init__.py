"""The findings and figures of a stability study."""
