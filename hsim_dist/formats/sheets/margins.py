from hsim_dist.formats.tables.sources import NAME_HEADINGS, HeaderRule, Rows, has_corner_gap

__all__ = ["NAME_HEADINGS", "HeaderRule", "Rows", "has_corner_gap"]
