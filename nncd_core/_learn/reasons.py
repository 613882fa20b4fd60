"""The calibrations of the verdicts that rest on a model or a hint, and their sentences."""

from functools import cache

from .._verdict.judge import Calibration, Holding, calibration
from .._verdict.reasons import Evidence, by_motion

# A model's depths are already drawn towards its mean, so their size is not capped: a long
# body that is seen head-on keeps its depth. bench/fit_model_verdict.py compares other values.
HOLDING = Holding(first=0.11, last=0.26, least=0.35, deepest=10.0, wide=0.0)

_ODD = 3.0  # times the usual squared distance from the model

# These only choose among sentences.
_POOR_MODEL, _NOISY, _PATCHY, _AMBIGUOUS = 0.13, 0.06, 0.3, 0.5
_NARROW, _UNSEEN_HEADINGS = 90.0, 120.0  # degrees
_FEW_CLIPS = 12


def by_model(evidence: Evidence, reliable: bool) -> str:
    if reliable:
        return "the subject is like those that the model has learned, which shows the depth"
    if evidence["surprise"] > _ODD:
        return (
            "the pose or the subject is unlike those that the model has learned; check that the "
            "points are the same, or learn again with clips like this one"
        )
    if evidence["missing"] > _PATCHY:
        unseen = f"{evidence['missing']:.0%} of the model's points are unseen"
        return f"{unseen}, too many to settle the depth"
    if evidence["model_error"] > _POOR_MODEL:
        return "the model was learned from too little; its `reason` says what footage to add"
    if evidence["ambiguity"] > _AMBIGUOUS:
        return "quite different views of the model fit equally well; film the subject turning"
    return (
        "the model leaves the depth of these poses open from this side; film from another side, "
        "or learn from more clips with such poses"
    )


def are_unlike_poses(evidence: Evidence) -> bool:
    """Whether the clips show another subject than the true poses, which then vouch for nothing."""
    return evidence.get("from_poses", 0) > _ODD


def by_clips(evidence: Evidence, enough: bool) -> str:
    clips = f"{evidence['clips']:.0f} clip{'s' * (evidence['clips'] != 1)}"
    if enough:
        return f"what is learned from some of the {clips} predicts the others"
    if are_unlike_poses(evidence):
        return (
            "the clips are unlike the true poses; check that both have the same points in the "
            "same order, or leave the poses out"
        )
    if evidence["unseen_headings"] > _UNSEEN_HEADINGS or evidence["turn"] < _NARROW:
        return (
            "the subject is seen from too few sides; add clips in which it faces other ways, "
            "towards the camera, away from it and across, or clips from another camera"
        )
    if evidence["missing"] > _PATCHY:
        return (
            f"{evidence['missing']:.0%} of the points are unseen; add clips in which the subject "
            "is less hidden, or leave out the points that are seldom seen"
        )
    if evidence["noise"] > _NOISY:
        return (
            f"the tracks jitter by {evidence['noise']:.0%} of the subject's size; film it larger, "
            "or improve the detector"
        )
    if evidence["clips"] < _FEW_CLIPS:
        return f"there is too little in {clips}; add more, with the subject facing every way"
    return (
        "the clips do not predict one another; add more in which the same movements are seen "
        "from other sides, or give true 3D poses"
    )


def by_poses(evidence: Evidence, enough: bool) -> str:
    if enough:
        return "what is learned from some of the true poses predicts the others"
    return "the true poses do not predict one another; add more, of every movement, or add clips"


def by_hint(evidence: Evidence, reliable: bool) -> str:
    if reliable:
        return "the depth hint agrees with how distances change in the image"
    return (
        "the depth rests on the hint, which the tracks cannot confirm; move the camera around the "
        "subject, or learn a model from many clips"
    )


def despite_hint(evidence: Evidence, reliable: bool) -> str:
    ignored = "the depth hint was ignored, as it does not explain how lengths change in the image"
    return f"{ignored}; {by_motion(evidence, reliable)}"


@cache
def model_calibration(name: str) -> Calibration:
    """That of a "clip" or of a "live" frame."""
    return calibration(f"model_{name}", by_model)._replace(holding=HOLDING)
