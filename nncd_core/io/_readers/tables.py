"""Tracks in tables: wide, with a row a frame; long, with a row a point; or a bare matrix."""

import re
from dataclasses import replace

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .headers import Header, Point, one_row, stacked
from .layouts import Layout, from_bare
from .poses import NOBODY, Labels, Poses, are_flags, left_out, listing, noted, typical_step
from .roles import NO_POINT, Named, advice, spelling, words
from .rows import identities, instances, point_role, repeats, timing
from .text import Body, Table, is_blank, is_number, is_word
from .timeline import distinct_rows, placed, refuse_repeats

_MOST_CELLS = 50_000_000  # poses times points, in a long table that is sparser than `_SPARSEST`
_SPARSEST = 100  # cells for each row, up to which the array stays in proportion to the file
_LIKE_SPEED = 0.7  # the correlation with a point's motion above which a column is no score
_TURNS_SAMPLE = np.s_[:200, :50]  # rows and points that are enough to see subjects take turns
_MOST_IN_TURN = 4  # subjects; a longer period may be one subject's own
_OWN_STEP = 0.2  # a subject's step to its next row is under this share of that to another's
_LEAST_USUAL = 4  # rows with a point's name, below which its absence says nothing
_MOST_SUSPECTS = 10  # lone names that are checked, as each takes a pass over the rows
_INDEX = ("", "index", "unnamed0")  # the titles that pandas gives its first column
_LABELS = ("point", "part", "track", "label", "id", "initial", "subject", "hand", "slot", "camera")


def _letters_are_scores(body: Body, points: list[Point], wide: bool) -> bool:
    """Whether columns such as `nose_v` are scores. They may as well be speeds."""
    own = [point for point in points if "letter" in point]
    if not own or not all(body.holds_numbers(point["letter"]) for point in own):
        return False
    x, y, values = (np.array([body.numbers(p[role]) for p in own]) for role in ("x", "y", "letter"))
    if are_flags(values):
        return True
    if not wide or np.nanmin(values) < 0 or np.nanmax(values) > 1:
        return False
    moves = np.hypot(np.diff(x), np.diff(y))
    for speeds in (values[:, 1:], values[:, :-1]):
        known = np.isfinite(moves) & np.isfinite(speeds) & x[:, 1:].astype(bool)
        if known.sum() > 2 and np.ptp(moves[known]) and np.ptp(speeds[known]):  # noqa: SIM102
            if np.corrcoef(moves[known], speeds[known])[0, 1] > _LIKE_SPEED:
                return False
    return True


def _values(body: Body, points: list[Point], used: set[int], wide: bool) -> dict[str, np.ndarray]:
    """The arrays of `Tracks` for these points, with a row for each of the table's."""
    scoring = ("score", "rating", "letter")[: 2 + _letters_are_scores(body, points, wide)]
    scores = [next((point[role] for role in scoring if role in point), None) for point in points]
    sources: dict[str, list[int | None]] = {
        "tracks": [point[axis] for axis in "xy" for point in points],
        "confidence": scores,
        "depth_hint": [point.get("z") for point in points],
    }
    arrays: dict[str, np.ndarray] = {}
    for field, columns in sources.items():
        if any(column is not None for column in columns):
            arrays[field] = np.empty((len(columns), len(body.lines)))  # by column is fastest
            for row, column in zip(arrays[field], columns, strict=True):
                row[:] = np.nan if column is None else body.numbers(column)
            used.update(column for column in columns if column is not None)
    arrays["tracks"] = arrays["tracks"].reshape(2, len(points), -1)
    for index, (point, score) in enumerate(zip(points, scores, strict=True)):
        for role in {"rating", "visible", "hidden"} & {r for r in point if point[r] != score}:
            flags = body.numbers(point[role])
            if role != "rating" or (are_flags(flags) and (flags > 0).any()):
                arrays["tracks"][:, index, flags > 0.5 if role == "hidden" else flags < 0.5] = (
                    np.nan
                )
                used.add(point[role])
    return {field: array.T for field, array in arrays.items()}


def _refuse_turns(tracks: np.ndarray) -> None:
    """With no frame column, subjects that take turns would pass for one that jumps."""
    corner = tracks[_TURNS_SAMPLE]
    for lag in range(2, min(_MOST_IN_TURN + 1, len(corner) // 3)):
        if typical_step(corner, lag) < _OWN_STEP * typical_step(corner):
            raise InputError(
                f"its rows seem to be {lag} subjects in turn; name the column that tells them "
                f"apart with {advice('subject=TITLE')}"
            )


def _counted(count: int, *labels: Labels | None) -> np.ndarray:
    """Frame numbers where no column has them: each subject's rows are its frames."""
    if not (known := [one for one in labels if one is not None and len(one.names) > 1]):
        return np.arange(count)
    codes = known[0].joined(known[-1]).codes
    order = np.argsort(codes, kind="stable")
    frames = np.empty(count, int)
    frames[order] = np.arange(count) - np.searchsorted(codes[order], codes[order])
    return frames


def _slots(header: Header) -> list[tuple[int, list[Point], list[str]]]:
    """SLEAP's `inst0.`, `inst1.` and so on: the column that says who is in each, and its points."""
    slots = []
    for column, title in sorted(enumerate(header.titles), key=lambda pair: pair[1]):
        if match := re.fullmatch(r"(inst\d+\.)track", title.casefold()):
            own = {
                n: p for n, p in header.bodies.get("", {}).items() if n.lower().startswith(match[1])
            }
            slots.append((column, list(own.values()), [name[len(match[1]) :] for name in own]))
    return slots if slots and all(slot[2] == slots[0][2] != [] for slot in slots) else []


def _wide(body: Body, header: Header, used: set[int]) -> list[Poses]:
    when, roles = timing(body, header), header.roles
    owners, views, naming = identities(body, roles, when, None)
    used |= naming
    frames = _counted(len(body.lines), owners, views) if when.frames is None else when.frames
    base = Tracks(np.empty(0), frames=frames, fps=when.fps, format=header.kind, notes=when.notes)
    if slots := _slots(header):
        used.update(column for column, _, _ in slots)
        parts = [_values(body, points, used, True) for _, points, _ in slots]
        arrays = {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}
        who = [body.labels(column) for column, _, _ in slots]
        owners = Labels.of(text for one in who for text in np.array([*one.names, ""])[one.codes])
        rows = np.tile(np.arange(len(frames)), len(slots))
        found = replace(base, names=tuple(slots[0][2]), frames=frames[rows], **arrays)  # type: ignore[arg-type]
        return [Poses(found, owners, views and views.at(rows), body.lines[rows])]
    # A row's own flags count for all its points, as does the score that OpenFace puts beside them.
    shared: Point = {
        r: roles[r] for r in ("visible", "hidden") if r in roles and body.holds_numbers(roles[r])
    }
    if "hidden" in shared:
        flags, title = body.numbers(roles["hidden"]), header.titles[roles["hidden"]]
        if (flags > 1).any():  # it counts the row's missing points
            del shared["hidden"]
        elif count := np.count_nonzero(flags > 0.5):
            base = noted(base, f"Left out {count} rows that the column {title} marks.")
    if "visible" in shared and "score" in roles and not {"score", "rating"} & set(header.points[0]):
        shared["score"] = roles["score"]
    elif "rating" in roles and body.holds_numbers(roles["rating"]):
        shared["rating"] = roles["rating"]
    read = []
    for name, points in header.bodies.items():
        arrays = _values(body, [shared | point for point in points.values()], used, True)
        if when.frames is None and owners is None and views is None:
            _refuse_turns(arrays["tracks"])
        found = replace(base, names=tuple(points), **arrays)  # type: ignore[arg-type]
        read.append(Poses(found, owners, views, body.lines, name))
    return read


def _in_order(points: Labels) -> Labels:
    """Numbered points go by their numbers, and others by their first rows."""
    if not all(map(is_number, points.names)):
        return points
    order = np.argsort([float(name.replace(",", ".")) for name in points.names])
    if (order[1:] > order[:-1]).all():
        return points
    return Labels(
        [points.names[i] for i in order], np.append(np.argsort(order), NOBODY)[points.codes]
    )


def _points(
    body: Body, roles: dict[str, int], role: str, frames: np.ndarray
) -> tuple[Labels, list[str]]:
    """Each row's point in a long table, and the roles that name it."""
    points = _in_order(body.labels(roles[role]))
    for other in ("label", "id") if role in ("track", "label") else ():
        # Beside a column that tells its rows apart, a track or a name is a whole subject.
        if other != role and other in roles:
            finer = _in_order(body.labels(roles[other]))
            if (
                repeats(frames, points)
                > len(frames) / 2
                > repeats(frames, points, finer) + len(finer.names)
            ):
                return finer, [other]
    if "part" in roles and role != "part":
        joined = body.labels(roles["part"]).joined(points, "_")
        if repeats(frames, joined) < repeats(frames, points):
            return joined, [role, "part"]
    return points, [role]


def _refuse_misspelt(points: Labels, poses: np.ndarray, lines: np.ndarray) -> None:
    """A name that one row alone has, just where a point that is always there is not."""
    if all(map(is_number, points.names)):
        return
    counts = np.bincount(points.codes + 1)[1:]
    # The points that are in all poses but one.
    usual = np.flatnonzero((counts == poses.max()) & (counts >= _LEAST_USUAL))
    for code in np.flatnonzero(counts == 1)[:_MOST_SUSPECTS] if len(usual) else ():
        row = (points.codes == code).argmax()
        if len(absent := np.setdiff1d(usual, points.codes[poses == poses[row]])):
            raise InputError(
                f"line {lines[row]} alone has the point {points.names[code]!r}, and its frame "
                f"lacks {points.names[absent[0]]!r}; correct the name, or delete the row"
            )


def _long(body: Body, header: Header, used: set[int], named: Named) -> list[Poses]:
    role, when = point_role(header, body.lines[0] - 1), timing(body, header)
    frames = np.zeros(len(body.lines), int) if when.frames is None else when.frames
    points, naming = _points(body, header.roles, role, frames)
    others = {r: column for r, column in header.roles.items() if r not in naming}
    owners, views, columns = identities(body, others, when, points)
    used |= columns | {header.roles[r] for r in naming}
    arrays, notes = _values(body, header.points, used, False), when.notes

    keys, labels = frames, [owners, views]
    named_rows = slice(None) if points.codes.min() != NOBODY else points.codes != NOBODY
    if not isinstance(named_rows, slice):
        stray = ~named_rows & np.isfinite(arrays["tracks"][:, 0, 0])
        if stray.any() and role != "track":
            raise InputError(f"line {body.lines[stray.argmax()]} has no point")
        notes += (f"Left out {stray.sum()} spots that belong to no track.",) * bool(stray.any())
    if owners is not None and owners.codes.min() == NOBODY:
        labels.append(instances(frames, points, owners, views))
    for one in filter(None, labels):
        keys = distinct_rows(keys)[1] * (len(one.names) + 1) + one.codes
    first, rows = distinct_rows(keys)
    if "frame" not in header.roles and 2 * len(first) > len(frames):
        raise InputError("the points of one frame do not share a time; add a frame column")
    size = len(first) * len(points.names)
    if size > max(_MOST_CELLS, _SPARSEST * len(rows)):
        raise InputError(
            f"{len(rows)} rows name {len(first)} frames and {len(points.names)} points, "
            "so almost nothing is seen"
        )
    cells = (rows * len(points.names) + points.codes)[named_rows]
    refuse_repeats(cells, body.lines[named_rows], "frame and point")
    _refuse_misspelt(points, rows, body.lines)
    kept = list(named.find("points", points.names, "point")) or [
        index
        for index, name in enumerate(points.names)
        if "part" not in naming or not NO_POINT.search(" ".join(words(name)))
    ]
    for field, values in arrays.items():
        grid = placed(values[named_rows, 0], cells, size)
        grid = grid.reshape(len(first), len(points.names), *values.shape[2:])
        arrays[field] = grid if kept == [*range(len(points.names))] else grid[:, kept]
    names = tuple(points.names[index] for index in kept)
    notes += left_out("point", sorted(set(points.names) - set(names)))
    found = Tracks(
        names=names,
        frames=frames[first],
        fps=when.fps,
        format=header.kind,
        notes=notes,
        **arrays,  # type: ignore[arg-type]
    )
    owners, views = (one and one.at(first) for one in (owners, views))
    return [Poses(found, owners, views, body.lines[first], about=header.titles[header.roles[role]])]


def from_columns(body: Body, header: Header, named: Named) -> list[Poses]:
    """The poses in a table's rows, with a note of the columns that went unused."""
    roles = header.roles
    telling = {"frame", "time", "image", "subject", "track", "hand", "slot", "camera", "id"}
    if spelling(header.titles[0]) in _INDEX and header.bodies and not telling & set(roles):
        index = body.numbers(0) if body.is_numeric(0) else np.array([np.nan])
        if (index % 1 == 0).all() and not repeats(index):
            header = replace(header, roles=roles | {"frame": 0})
    when = [header.roles[role] for role in ("frame", "image") if role in header.roles][:1]
    used = {*when, *(roles[role] for role in ("time", "width", "height") if role in roles)}
    used.update(range(header.roles.get("frame", 0)) if header.kind == "DeepLabCut" else ())
    read = _wide(body, header, used) if header.bodies else _long(body, header, used, named)
    unused = [title for i, title in enumerate(header.titles) if title and i not in used]
    notes, size = (*body.notes, *left_out("column", unused)), None
    if {"width", "height"} <= set(roles):
        sides = np.array([body.numbers(roles[side]) for side in ("width", "height")])
        least, most = np.fmin.reduce(sides, axis=1), np.fmax.reduce(sides, axis=1)
        size = (int(most[0]), int(most[1])) if (least == most).all() and least.min() > 0 else None
    return [
        replace(p, rows=replace(noted(p.rows, *notes), image_size=size), one_body="points" in named)
        for p in read
    ]


def numbered_header(width: int, named: Named) -> Header:
    """For a table whose columns the user gives by number."""
    header = one_row([str(number + 1) for number in range(width)], named)
    if header is None:
        raise InputError(f"with no header, give x and y too: {advice('frame=1,point=2,x=3,y=4')}")
    return header


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells) > 3 and is_number(cells[0])


def _find_header(table: Table, named: Named) -> tuple[Header, int] | None:
    """The header, and the index in the table's head of the row after it."""
    rows = [table.as_titles(cells) for _, cells in table.head]
    given = [title for titles in named.wanted.values() for title in titles]
    if "x" in named and all(map(str.isdecimal, given)):
        width = len(rows[-1])
        header = numbered_header(width, named)
        x = header.points[0]["x"]
        data = (i for i, row in enumerate(rows) if len(row) >= width and not is_word(row[x]))
        return header, next(data, 0)
    problem = None
    for index, cells in enumerate(rows):
        if _is_data(cells):
            if all(map(_is_data, rows[index + 1 : index + 2])):  # a lone such row is a preamble's
                break
        elif index and [cell.casefold() for cell in cells].count("x") > 1:
            above = {row[0].casefold(): row for row in rows[:index]}
            parts = above.get("bodyparts", rows[index - 1])
            return stacked(above.get("individuals", []), parts, cells, named), index + 1
        try:
            if found := one_row(cells, named):
                return found, index + 1
        except InputError as error:  # it may be a title; the widest row is the likeliest header
            problem = error if len(cells) >= max(map(len, rows[: index + 1])) else problem
            if len(cells) >= len(rows[-1]) and sum(map(bool, cells)) > len(cells) / 2 and not named:
                break
    if problem is not None:
        raise problem
    return None


def _under(table: Table, header: Header, start: int) -> tuple[Body, Header]:
    """The rows of data, below any further rows of titles or units."""
    positions = [point[axis] for point in header.points for axis in "xy"]
    titles = list(header.titles)
    first_line = table.head[start - 1][0] + 1 if start else table.head[0][0]
    dashes = sum("-" in cells for _, cells in table.head[start:])  # "no unit", or else "unseen"
    for line, cells in table.head[start:]:
        worded = any(
            is_word(cell) or (cell == "-" and dashes == 1) for cell in cells[min(positions) :]
        )
        if any(map(is_number, cells)) or not worded:
            break
        first_line = line + 1
        if (clock := header.roles.get("time", len(cells))) < len(cells):
            titles[clock] += f" {cells[clock]}"
    text = tuple(column for role, column in header.roles.items() if role in _LABELS)
    is_indexed = not titles[0] and any(cells[0] for _, cells in table.head[start:])
    counted = not ({"frame", "time", "image"} & set(header.roles) or is_indexed)
    body = table.body(first_line, len(titles), text, min(positions), counted)
    return body, replace(header, titles=titles)


def has_header(table: Table) -> bool:
    """Whether its titles name an x and a y."""
    return _find_header(table, Named({})) is not None


def read_table(table: Table, layout: Layout | None, named: Named) -> list[Poses]:
    if found := _find_header(table, named):
        return from_columns(*_under(table, *found), named)
    for line, cells in table.head:
        if any(map(is_number, cells)):
            break
        filled = [cell for cell in cells if not is_blank(cell)]
        if len(filled) >= len(table.head[-1][1]) - 1 > 1:
            raise InputError(
                f"line {line + 1}: the header names no x and y columns among {listing(filled)}; "
                f"name them with {advice('frame=TITLE,point=TITLE,x=TITLE,y=TITLE')}, or as "
                "'x=*_u,y=*_v' where each point has its own"
            )
    if named:
        raise InputError(f"it has no header, so give numbers: {advice('frame=1,point=2,x=3,y=4')}")
    matrix = table.matrix()
    bare = replace(from_bare("the matrix", matrix, layout), format="text matrix")
    narrowed = matrix.shape[1] < len(last := table.head[-1][1]) and not last[-1]
    return [Poses(noted(bare, *["Left out the last column, which is empty."] * narrowed))]
