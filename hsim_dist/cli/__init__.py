"""The hsim command and job files."""
