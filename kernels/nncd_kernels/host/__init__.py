"""Numba loops for work that branches, which runs on the host under every backend.

Each is the only form of its logic. They take contiguous NumPy arrays of float64 and int64.
"""

from .graphs import kruskal, prim
from .pairs import distance_moments, recurring_peaks

__all__ = ["distance_moments", "kruskal", "prim", "recurring_peaks"]
