"""For each family of chips, which generator, simulator and tools it uses."""
