"""Side-by-side benchmarks. `make bench` runs them; docs/benchmarks.md has the method."""
