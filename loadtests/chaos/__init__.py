"""Breaks a deployment under load, and checks the promises of docs/guarantees.md."""
