"""The `anytile` back end of `torch.compile`, which PyTorch finds by its entry point. See docs/pytorch.md."""
