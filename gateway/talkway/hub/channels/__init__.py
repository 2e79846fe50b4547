"""What a client can subscribe to."""
