"""The `anytile` back end of `torch.compile`, which PyTorch finds by its entry point. See docs/pytorch.md."""

from anytile.torch._profile import profile

__all__ = ["profile"]
