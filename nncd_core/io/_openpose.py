"""A folder of OpenPose's JSON files, one a frame, whose people come in no stable order."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._tracks import Tracks
from ._files import reading
from ._skeletons import openpose_model
from ._subjects import Subject, whole_timeline

_MEMORY = 60  # frames for which a person who has gone may come back


@dataclass
class _Person:
    pose: np.ndarray  # (P, 3): where each point was last seen, and its score
    rows: dict[int, np.ndarray] = field(default_factory=dict)

    def distance(self, pose: np.ndarray) -> float:
        """The median move of the shared points, as a share of the person's extent."""
        known, found = self.pose[:, 2] > 0, pose[:, 2] > 0
        extent = max(
            np.ptp(p[seen, :2], axis=0).max() for p, seen in ((self.pose, known), (pose, found))
        )
        if not (known & found).any():
            return np.inf
        return float(
            np.median(np.linalg.norm((pose - self.pose)[known & found, :2], axis=1))
            / max(extent, 1e-9)
        )


def _poses(file: Path) -> list[np.ndarray]:
    with reading(file):
        content = json.loads(file.read_bytes())
        if not isinstance(content, dict) or "people" not in content:
            raise InputError('this is not OpenPose output: it has no "people"')
        flat = [
            person.get("pose_keypoints_2d", person.get("pose_keypoints", []))
            for person in content["people"]
        ]
        poses = [np.nan_to_num(np.array(values, float).reshape(-1, 3)) for values in flat]
    return [pose for pose in poses if (pose[:, 2] > 0).any()]


def _numbered(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for file in sorted(folder.iterdir()):
        digits = re.findall(r"\d+", file.stem)
        if file.suffix.casefold() != ".json" or not digits or file.name.startswith("."):
            continue
        if (other := files.setdefault(int(digits[-1]), file)) != file:
            raise InputError(
                f"{other.name} and {file.name} are both frame {int(digits[-1])}; "
                "keep one video to a folder"
            )
    if not files:
        raise InputError("the folder holds no numbered OpenPose .json files")
    return dict(sorted(files.items()))


def read_openpose(folder: Path) -> list[Subject]:
    """People are followed by optimal assignment, and listed with the most prominent first."""
    from scipy.optimize import linear_sum_assignment

    files = _numbered(folder)
    people: list[_Person] = []
    present: list[_Person] = []
    for row, file in enumerate(files.values()):
        poses = _poses(file)
        if len({len(pose) for pose in [*poses, *(person.pose for person in people[:1])]}) > 1:
            raise InputError(f"{file.name} has another number of points than the rest")
        present = [person for person in present if row - next(reversed(person.rows)) <= _MEMORY]
        costs = np.array([[person.distance(pose) for person in present] for pose in poses]).reshape(
            len(poses), len(present)
        )
        matches = dict(zip(*linear_sum_assignment(np.minimum(costs, 0.5)), strict=True))
        for index, pose in enumerate(poses):
            if index in matches and costs[index, matches[index]] < 0.5:
                person = present[matches[index]]
                person.pose = np.where(pose[:, 2:] > 0, pose, person.pose)
            else:
                people.append(person := _Person(pose))
                present.append(person)
            person.rows[row] = pose
    if not people:
        raise InputError("no person is detected in any frame")
    longest, points = max(len(person.rows) for person in people), len(people[0].pose)
    people = [person for person in people if len(person.rows) >= min(longest, max(3, longest / 50))]
    people.sort(key=lambda person: -sum(pose[:, 2].sum() for pose in person.rows.values()))
    timeline, rows = whole_timeline(np.array(list(files)), points)
    names, edges = openpose_model(np.array(list(people[0].rows.values())))
    subjects = []
    for index, person in enumerate(people):
        table = np.zeros((len(timeline), points, 3))
        table[rows[list(person.rows)]] = list(person.rows.values())
        subjects.append(
            Subject(
                f"person_{index}",
                Tracks(table[..., :2], table[..., 2], names, timeline, None, edges, "OpenPose"),
            )
        )
    return subjects
