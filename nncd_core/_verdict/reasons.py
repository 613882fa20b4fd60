"""The verdict in one plain sentence, with what to change."""

from collections.abc import Mapping

type Evidence = Mapping[str, float]

# Beyond these, a result is no fit of its tracks.
_MOST_MISS, _MOST_OUTLIERS = 0.25, 0.3
_MOST_NOISE = 0.3  # as a share of the radius; real detectors stay below a tenth
_LEAST_FRAMES = 5  # with fewer, a gap can be filled with anything
_LEAST_BREADTH = 0.01  # see `audit.breadth`; a rod looks the same tilted as it does further away
_MOST_UNTIED = 0.05  # of the points; a few that stand apart spoil only their own frames
_MOST_ANCHOR_MISFIT = 0.1  # as a share of the parallax within a track's life
_LEAST_TIES = 5  # tracks across a frame; it takes as many points to show any depth
_MOST_PAUSE = 3.0  # times less parallax than usual, in the short-lived tracks of some frame
_LEAST_SIDE_VIEWS = 0.5  # see `Anatomy.side_views`; views within 30 degrees can fit any depth
_MOST_OWN_TURN = 1.0  # see `audit.against_rotations`
_MOST_ALIKE = 1.6  # see `audit.slips`; photographs of a wide, low subject can give √2
_MOST_RELIEF = 0.95  # depth's share of the shape: three times as deep as it is wide and high
LEAST_CHANGE = 0.015  # see `evidence.movement`; bench/fit_still.py compares other values

# These only choose among sentences.
_NARROW, _WIDE = 30.0, 120.0  # degrees
_NOISY, _PATCHY, _SHORT = 0.06, 0.45, 25


def flaw(evidence: Evidence, least_change: float = LEAST_CHANGE) -> str | None:
    """Why no depth from this input can be trusted, however well it fits."""
    miss, outliers = evidence.get("miss", 0), evidence.get("outliers", 0)
    if evidence.get("fractions"):
        return (
            "the coordinates look like fractions of an image's width and height, which squeezes "
            "the shape; give them in pixels, or as Tracks(W, image_size=(1, 1)) if x and y "
            "already have one unit"
        )
    if evidence.get("corner_centre"):
        return (
            "the intrinsics put the principal point at 0, 0, in the corner of the image; give "
            "the image's centre as cx and cy"
        )
    if evidence.get("rows_alike", 0) > _MOST_ALIKE:
        return (
            "each frame's y row looks like a later x row, as when all the x rows come before all "
            "the y rows; give each frame's x row followed by its y row"
        )
    if evidence.get("transposed"):
        return (
            "the points run smoothly as frames would, and the frames jump about as points would; "
            "give W as (frames, points, 2), not points first"
        )
    if evidence.get("model_side_views", 1) < _LEAST_SIDE_VIEWS:
        return (
            "the model's clips show the subject from one side only; add clips in which it faces "
            "other ways, towards the camera, away from it and across, or clips from another camera"
        )
    if evidence.get("recordings") == 1:  # its parts predict each other, however little it shows
        return (
            "one recording of poses cannot show how the subject varies; give several, or cut a "
            "long one where its movement changes"
        )
    if evidence.get("own_turn", 0) > _MOST_OWN_TURN:
        return (
            "the given rotations do not explain how the view changes; check their order, and that "
            "they go from the world to the camera, or leave them out"
        )
    if evidence.get("against_lens"):
        return (
            "the given rotations are those of the mirror image that the perspective rules out; "
            "negate their third column, or leave them out"
        )
    if evidence.get("noise", 0) > _MOST_NOISE or evidence["relief"] > _MOST_RELIEF:
        return (
            "the points do not move as one object does; check that W is (frames, points, 2), or "
            "has each frame's x row followed by its y row"
        )
    if outliers > _MOST_OUTLIERS or not miss < _MOST_MISS:
        return (
            f"the result misses the tracks by {miss:.0%} of the subject's size and rejects "
            f"{outliers:.0%} of them; check that they follow one object, and any penalty or "
            "rotations given"
        )
    if evidence.get("missing") and evidence.get("frames", _LEAST_FRAMES) < _LEAST_FRAMES:
        return "there are too few frames to fill in the missing points; use five or more"
    if evidence.get("breadth", 1) < _LEAST_BREADTH:
        return "the points lie on one line, whose tilt does not show; track points beside it too"
    if evidence.get("untied", 0) > _MOST_UNTIED:
        return (
            "the tracks fall into groups that are never seen in the same frame, so nothing ties "
            "them together; solve each group's frames on their own"
        )
    if evidence.get("anchor_misfit", 0) > _MOST_ANCHOR_MISFIT:
        return by_lives(evidence, False)
    if evidence.get("ties", _LEAST_TIES) < _LEAST_TIES or evidence.get("pause", 0) > _MOST_PAUSE:
        return (
            "too few tracks last from one part of the motion into the next, as when the view "
            "stands still or the tracker starts afresh; track the points for longer, or solve each "
            "part on its own"
        )
    # A still picture fits any rigid shape, and all starts agree on it.
    if evidence.get("change", least_change) < least_change:
        return (
            f"the picture changes by only {evidence['change']:.1%} of the subject's size, too "
            "little to show depth; have the subject turn or bend, or move the camera around it"
        )
    if evidence.get("either_hand"):
        return (
            "the subject is flat at times, so some frames may have come out as the mirror image of "
            "the rest; film it with a view that changes slowly, and from closer"
        )
    return None


def by_lives(evidence: Evidence, reliable: bool) -> str:
    """The reason for doubting short-lived tracks."""
    return (
        "the tracks are too short-lived to tie the frames of a deforming or shallow subject "
        "together; track the points for longer, or solve shorter clips"
    )


def by_invention(evidence: Evidence, reliable: bool) -> str:
    """The reason for doubting points of which the tracks, or a hint, say next to nothing."""
    lacking = "have no depth hint" if "from_hint" in evidence else "are unseen for long"
    return (
        f"some points {lacking}, so they are only guessed; the others are likely right, and can be "
        "solved without them"
    )


def by_misfit(evidence: Evidence, reliable: bool) -> str:
    return (
        f"in {evidence['misfit_frames']:.0%} of the frames the shape is nothing like the rest, as "
        "when the points are numbered anew after a cut; solve each part on its own"
    )


def by_motion(evidence: Evidence, reliable: bool) -> str:
    """The reason for a depth that was found from how the view and the shape change."""
    turn = evidence["turn"]
    if reliable:
        return f"the view turns {turn:.0f} degrees, which shows the depth"
    if turn < _NARROW:
        return (
            f"the view turns only {turn:.0f} degrees; move the camera around the subject, or have "
            "the subject turn, by 60 degrees or more"
        )
    if evidence["noise"] > _NOISY:
        return (
            f"the tracks jitter by {evidence['noise']:.0%} of the subject's size, which hides the "
            "depth; film the subject larger, or improve the detector"
        )
    if evidence["missing"] > _PATCHY:
        return (
            f"{evidence['missing']:.0%} of the points are unseen, too many to settle the depth; "
            "film from where the subject is less hidden, and move the camera around it"
        )
    if turn < _WIDE:
        return (
            f"the view seems to turn {turn:.0f} degrees at most, too little for a subject that "
            "deforms this much; move the camera further around it, to 120 degrees or more"
        )
    if evidence["frames"] < _SHORT:
        return f"{evidence['frames']:.0f} frames are too few to settle the depth; film for longer"
    return (
        "quite different depths fit the tracks equally well; move the camera around the subject, "
        "and faster than the subject changes its pose"
    )
