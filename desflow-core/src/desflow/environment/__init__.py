"""The kernel joined to its connectors and to the wall clock."""
