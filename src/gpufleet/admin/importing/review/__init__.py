"""Warn about what is wrong or unsafe in the original files."""
