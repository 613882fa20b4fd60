"""Mending trackers' mistakes, and leaving out what is not the subject.

Everything is decided on the host. A source that needs no mending comes back as it was.
"""

from .mending import Mending, mend

__all__ = ["Mending", "mend"]
