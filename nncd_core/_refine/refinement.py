"""Expectation-maximisation: align the shapes, refit the terms, and step the points."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import cast

from nncd_kernels import Array

from .._backend import Backend, backend_of
from .._scene import Scene
from .state import Posterior, State
from .step import Coordinates, Depths, Step, Unknowns, moved, step
from .terms import Annealing, Term
from .terms.observations import Observations
from .terms.shape import ShapePrior


class Effort(Enum):
    """What a step renews. The rest stays as it was."""

    DEPTHS = auto()
    POINTS = auto()  # with `Observations`, x and y too, for up to 27 times the arithmetic
    FULL = auto()  # and the posterior, for 3 times that


@dataclass(frozen=True)
class Refinement:
    """An estimate, and the terms that hold it."""

    scene: Scene
    state: State
    posterior: Posterior
    annealing: Annealing
    terms: Mapping[type, Term]  # at most one of each kind
    previous: Array | None = None  # the depths after the last step, unless they have since jumped
    last_focus: tuple[float, float] | None = None  # the last k that was tried, and its Newton step
    waypoints: tuple[Array, ...] = ()  # once it is done: its depths at the outset, and half way

    @classmethod
    def start(
        cls, scene: Scene, state: State, posterior: Posterior, annealing: Annealing
    ) -> Refinement:
        """With the shape prior alone."""
        state = state.aligned()
        prior = ShapePrior.fit(state, posterior, annealing)
        return cls(scene, state, posterior, annealing, {ShapePrior: prior})

    def term[T](self, kind: type[T]) -> T | None:
        return cast(T | None, self.terms.get(kind))

    @property
    def be(self) -> Backend:
        return backend_of(self.state.points)

    @property
    def prior(self) -> ShapePrior:
        return cast(ShapePrior, self.terms[ShapePrior])

    @property
    def seen(self) -> Array:
        """(F, P) booleans: seen, and not taken for an outlier."""
        observations = self.term(Observations)
        return observations.weights > 0 if observations else self.scene.seen

    @property
    def surprise(self) -> Array:
        """A shape's negative log-likelihood under the prior, on average."""
        return self.prior.mean_energy(self.state) + self.prior.logdet / 2

    def with_term(self, term: Term) -> Refinement:
        return replace(self, terms={**self.terms, type(term): term})

    def without(self, *kinds: type) -> Refinement:
        return replace(self, terms={k: term for k, term in self.terms.items() if k not in kinds})

    def refitted(self, annealing: Annealing) -> Refinement:
        state = self.state.aligned()
        terms = {k: term.refit(state, self.posterior, annealing) for k, term in self.terms.items()}
        return replace(self, state=state, annealing=annealing, terms=terms)

    @property
    def _unknowns(self) -> type[Unknowns]:
        return Coordinates if Observations in self.terms else Depths

    def trial(self) -> Step:
        """Where a full step would lead."""
        return step(self.state, list(self.terms.values()), self._unknowns)

    def moved(self, effort: Effort) -> State:
        """Where a step short of a full one would lead."""
        # Under a lens the rays fan out, which a step in depth alone ignores.
        holds_images = effort is Effort.DEPTHS and not self.state.camera.inverse_focal
        own = self.without(Observations) if holds_images else self
        return moved(self.state, list(own.terms.values()), own._unknowns)

    def stepped(self, momentum: float = 0.0, effort: Effort = Effort.FULL) -> Refinement:
        if effort is Effort.FULL:
            state, posterior, _ = self.trial()
        else:
            state, posterior = self.moved(effort), self.posterior._replace(is_dated=True)
        depths = self.be.xp.asarray(state.points[:, 2:, :], copy=True)  # lets the rest go
        if momentum and self.previous is not None:
            state = state.with_depths(depths + momentum * (depths - self.previous))
        return replace(self, state=state, posterior=posterior, previous=depths)
