"""Finished results turned into the numbers that their findings and figures state."""
