"""The builder, a running simulation, and the controls of one."""
