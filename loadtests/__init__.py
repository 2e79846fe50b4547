"""Load tests and benchmarks. `scripts/loadtest NAME` runs the module of that name."""
