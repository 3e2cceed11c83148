"""The findings and figures of a comparison."""
