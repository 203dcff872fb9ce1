"""Reading and writing cubes. A format is one file here, and one line in the registry."""

from acquisition.files.reading import open_cube, open_stored, read_cube, read_options, source_files
from acquisition.files.writing import write_cube

__all__ = ["open_cube", "open_stored", "read_cube", "read_options", "source_files", "write_cube"]
