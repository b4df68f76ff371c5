"""Arrays that are read in blocks of rows, wherever they are stored."""
