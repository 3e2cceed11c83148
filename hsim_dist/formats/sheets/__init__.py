"""Rows and columns from text, workbooks, Parquet and memory, before they are given a meaning."""
