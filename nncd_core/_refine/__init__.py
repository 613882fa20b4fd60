"""The default method: race a few starts, then refine cameras and shapes together."""

from .method import auto

__all__ = ["auto"]
