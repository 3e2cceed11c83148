"""Moved to files.py."""

from hsim_dist.formats.files import replacing as replacing
