"""Figures and listings for any result that has clusters: a study or a consensus."""
