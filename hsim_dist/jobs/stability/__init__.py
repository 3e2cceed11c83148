"""The stability study: how many clusters of a table are real, and which."""
