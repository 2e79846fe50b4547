"""The benchmark of the archive and of search."""
