"""The Numba form of each kernel, on NumPy arrays."""

from .adam import descend_triplets
from .chains import chain_margins
from .frames import solve_frames
from .gradient import gradient_step
from .inverse import invert_positive
from .polar import project_rows
from .pooling import pool

__all__ = [
    "chain_margins",
    "descend_triplets",
    "gradient_step",
    "invert_positive",
    "pool",
    "project_rows",
    "solve_frames",
]
