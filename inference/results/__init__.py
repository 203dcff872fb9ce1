"""A result, its named layers, and their pictures and files."""
