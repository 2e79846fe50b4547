"""The rules of a conversation. Nothing here does I/O, reads a clock or draws a random number."""
