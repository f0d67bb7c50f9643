"""Replays published measurements of cards on the simulators. See docs/cycles.md."""
