"""The production store: Redis 7.0 or newer, or Valkey; alone, under Sentinel or as a Cluster."""
