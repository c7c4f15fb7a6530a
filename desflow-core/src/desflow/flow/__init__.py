"""What happens to entities: arrivals, tasks, routing and calendars, as callbacks on the kernel."""
