"""Delivery to sinks, changes from sources, run state, and the built-in connectors."""
