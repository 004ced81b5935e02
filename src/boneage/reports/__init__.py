"""A report to bytes: one module for each format, and their registry in `formats`."""
