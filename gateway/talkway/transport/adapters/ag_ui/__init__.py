"""The AG-UI protocol, over server-sent events."""
