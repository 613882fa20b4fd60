"""A result in metres, upright, and standing on a floor."""

from ._placing import Placement, place

__all__ = ["Placement", "place"]
