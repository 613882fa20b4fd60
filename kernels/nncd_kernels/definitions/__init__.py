"""What each kernel computes, written against the array API."""

from .chained import coupling, multiply_banded
from .packed import packing, solve_packed, solve_unpacked
from .pairs import chain_margins, measure_pairs, pair_springs, path_bends, pythagoras
from .published import (
    accelerate,
    descend_triplets,
    gradient_step,
    pool,
    project_rows,
    triplet_gradient,
    triplet_loss,
)
from .shapes import (
    align_shapes,
    blend_axes,
    body_shapes,
    free_directions,
    mirror_moments,
    project_out,
)
from .sheets import Chords, chords, edge_stiffness, sheet_energies, sheet_model
from .subspace import diagonalise, orthonormal_rows
from .systems import (
    add_springs,
    distances,
    frame_solutions,
    incidence,
    invert_positive,
    move_points,
    on_rays,
    solutions_by,
    solve_frames,
    summarise,
)
from .tracks import fill_gaps, mixed, place_mixtures, place_points, read_tracks, signs_of_loss

__all__ = [
    "Chords",
    "accelerate",
    "add_springs",
    "align_shapes",
    "blend_axes",
    "body_shapes",
    "chain_margins",
    "chords",
    "coupling",
    "descend_triplets",
    "diagonalise",
    "distances",
    "edge_stiffness",
    "fill_gaps",
    "frame_solutions",
    "free_directions",
    "gradient_step",
    "incidence",
    "invert_positive",
    "measure_pairs",
    "mirror_moments",
    "mixed",
    "move_points",
    "multiply_banded",
    "on_rays",
    "orthonormal_rows",
    "packing",
    "pair_springs",
    "path_bends",
    "place_mixtures",
    "place_points",
    "pool",
    "project_out",
    "project_rows",
    "pythagoras",
    "read_tracks",
    "sheet_energies",
    "sheet_model",
    "signs_of_loss",
    "solutions_by",
    "solve_frames",
    "solve_packed",
    "solve_unpacked",
    "summarise",
    "triplet_gradient",
    "triplet_loss",
]
