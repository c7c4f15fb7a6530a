"""A page on which to watch and steer a run. It needs the `dashboard` extra."""

from desflow.dashboard.server import Dashboard

__all__ = ["Dashboard"]
