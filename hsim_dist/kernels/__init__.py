"""Compiled counting: arrays in, arrays out."""
