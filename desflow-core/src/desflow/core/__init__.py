"""The kernel, with no I/O: clock, registry, distributions, holders, statistics and record log."""
