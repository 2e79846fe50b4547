"""Your own agent: a worker takes offers, and works each run under a claim."""
