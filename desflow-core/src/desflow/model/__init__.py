"""The description of a simulation, from which YAML, the builder and the JSON Schema all come."""
