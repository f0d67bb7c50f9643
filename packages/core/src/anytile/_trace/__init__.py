"""The NumPy front end: `recording` notes what a function does, and `tracing` builds its `Function`."""
