"""What `learn` returns."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._backend import Backend, choose_backend
from .._prepare.input import camera_matrix
from .._scene import Edges
from .anatomy import Anatomy
from .lifting import Lifter
from .live import Stream
from .names import Names


@dataclass(frozen=True, eq=False)
class Model:
    """The shapes of one kind of subject. It holds no frames, and belongs to no backend."""

    anatomy: Anatomy
    names: Names  # of the points
    edges: Edges  # the skeleton that the clips came with
    enough: bool  # whether what it was learned from was enough to show the depth of new clips
    reason: str  # for `enough`; if not, what footage to add
    expected_error: float  # the e3d that is predicted for a new clip of the same kind
    evidence: dict[str, float]  # what that verdict was given
    notes: tuple[str, ...] = ()  # on clips that were left out
    _lifters: dict[Backend, Lifter] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<Model of {len(self.mean_shape)} points, enough={self.enough}: {self.reason}>"

    def __getstate__(self) -> dict[str, Any]:
        """The tables are larger than the model, and may be on a GPU."""
        return vars(self) | {"_lifters": {}}

    @property
    def mean_shape(self) -> np.ndarray:
        """(P, 3), of unit norm, in the axes that every result's `shapes` has."""
        return self.anatomy.mixture.mean.T.copy()

    @property
    def own_evidence(self) -> dict[str, float]:
        """For the solver: the model's own part of the evidence on a clip or a frame."""
        sides = self.evidence.get("model_side_views", 1.0)  # true poses show every side
        return {"model_error": self.expected_error, "model_side_views": sides}

    def lifter(self, be: Backend) -> Lifter:
        """For the solver: the model's tables on a backend."""
        return self._lifters.setdefault(be, Lifter(self.anatomy, be))

    def live(
        self,
        intrinsics: Any = None,
        names: Names = None,
        backend: Literal["numpy", "cupy"] | None = None,
    ) -> Stream:
        """A stream whose `push` solves one frame at a time.

        Args:
            intrinsics: a 3 x 3 camera matrix. Points are then in the camera's frame, with the
                subject one focal length away.
            names: of the points in each frame, if they are not the model's in the model's order.
            backend: "numpy", "cupy", or None to follow the frames.
        """
        be = None if backend is None else choose_backend(backend, self.anatomy.mixture.mean)
        names = None if names is None else tuple(map(str, names))
        return Stream(self, camera_matrix(intrinsics), names, be)

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write a .npz, which appears only once it is whole. `force` replaces an existing file."""
        from .files import save_model

        save_model(self, path, force)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model:
        """Read back a model that was saved."""
        from .files import load_model

        return load_model(path)
