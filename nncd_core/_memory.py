"""How much memory this process may still take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


class Allowance(NamedTuple):
    bytes: int
    cause: str  # what sets it, for a message


def _in_use() -> dict[str, int]:
    """Linux's accounts of this process in bytes, such as VmSize. Elsewhere there are none."""
    try:
        rows = [line.split() for line in (_PROCESS / "status").read_bytes().splitlines()]
    except OSError:
        return {}
    return {row[0][:-1].decode(): 1024 * int(row[1]) for row in rows if row[2:] == [b"kB"]}


def _cgroup_files() -> Iterator[Path]:
    """Where limits may stand. Groups above ours bind too, and a container sees only the top."""
    with suppress(OSError):
        for line in os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                if not controllers:  # cgroup version 2
                    yield _CGROUPS / level / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _CGROUPS / "memory" / level / "memory.limit_in_bytes"


def _allowances() -> Iterator[Allowance]:
    import resource

    used = _in_use()
    yield Allowance(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "the machine's size")
    for kind, account, cause in (
        (resource.RLIMIT_AS, "VmSize", "ulimit -v"),
        (resource.RLIMIT_DATA, "VmData", "ulimit -d"),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield Allowance(max(0, limit - used.get(account, 0)), cause)
    for path in _cgroup_files():
        with suppress(OSError, ValueError):  # no such file, or "max"
            # Cached files count against the limit too, but give way when memory is wanted.
            left = int(path.read_bytes()) - used.get("RssAnon", 0)
            yield Allowance(max(0, left), "the limit of this container or job")


def allowance() -> Allowance | None:
    """The tightest of the machine's memory, ulimit and container limits. None on Windows."""
    return min(_allowances()) if os.name == "posix" else None


def shortage(error: MemoryError) -> str:
    """What to tell a user whose allocation failed."""
    asked, left = f" ({error})" if str(error) else "", allowance()
    return f"there is not enough memory{asked}" + (
        f"; {left.cause} allows {left.bytes / 1e9:.1f} GB" if left else ""
    )
