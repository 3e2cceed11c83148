"""The monitor job, which holds each tree against those before it."""
