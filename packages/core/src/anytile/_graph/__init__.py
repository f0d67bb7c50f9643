"""A group as one of three fixed kernels, for the generators that do not take a `BlockKernel`."""
