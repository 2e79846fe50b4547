"""What one costly client does to a node, and to a bystander on it."""
