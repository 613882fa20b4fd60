"""What every attempt at one set of tracks shares, and how an attempt is judged."""

from dataclasses import dataclass

from ._prepare import audit
from ._prepare.frames import Frames, Sample
from ._prepare.output import Columns, Judged
from ._prepare.source import Source
from ._progress import Stages
from ._refine.handedness import may_be_split
from ._scene import Fit, Settings
from ._sheets.sheet import Sheet
from ._verdict.evidence import examine
from ._verdict.judge import judge


@dataclass(frozen=True)
class Problem:
    """The frames and the sample are on the host, as is everything that has been judged."""

    source: Source
    frames: Frames
    sample: Sample
    settings: Settings
    stages: Stages

    def judged(self, columns: Columns, fit: Fit) -> Judged:
        columns, fit = self.source.be.fetch((columns, fit))
        expand, settings = columns.expander(fit), self.settings
        evidence, radius = audit.fit_of_tracks(expand.at_sample, self.sample, columns.noise)
        evidence |= audit.slips(self.frames, self.sample)
        evidence["breadth"] = audit.breadth(self.sample)
        if not isinstance(columns, Sheet):
            filler = columns.cleaned.filler
            evidence |= {"anchor_misfit": 0.0} | (filler.anchoring if filler else {})
            evidence["untied"] = 0.0 if fit.examined else audit.untied(self.sample)
        if settings.rotations is not None:
            evidence |= audit.against_rotations(fit.rotations, settings.rotations)
            evidence["against_lens"] = evidence["other_hand"] * bool(self.frames.lens.focal)
        if not fit.examined:
            points, cameras = fit.faced or (expand.at_sample.points, fit.rotations)
            again = "withheld" in fit.calibration.factors
            evidence |= examine(points, cameras, again, settings.seed)
            is_handed = fit.posed or settings.rotations is not None or isinstance(columns, Sheet)
            evidence["either_hand"] = float(not is_handed and may_be_split(points))
            if not isinstance(columns, Sheet) and "ties" not in evidence:  # those have their own
                evidence |= audit.rarely_seen(self.sample, evidence["deformation"])
        evidence |= fit.evidence
        verdict = judge(evidence, fit.calibration)
        verdict = verdict if fit.hold_back else verdict._replace(depth_scale=1.0)
        return Judged(columns, fit, expand, evidence, radius, verdict)
