"""The built-in worker."""
