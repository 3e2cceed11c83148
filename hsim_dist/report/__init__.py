"""Figures and the HTML page, drawn from finished results."""
