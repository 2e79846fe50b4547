"""The chaos test's load and checker, on gateways in one process and on virtual time."""
