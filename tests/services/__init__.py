"""Real servers on loopback, and the scenarios that every connector is put through."""
