"""The quality figures, which a large store takes seconds to give, ready for their page."""

import threading
import time

from sqlalchemy import func, select

from boneage.console.quality import Quality, quality
from boneage.store.database import Store
from boneage.store.tables import Job

_QUICK_SECONDS = 0.1
# With no more, only a busy machine makes them slow.
_FEW_JOBS = 2000
_LEAST_REST_SECONDS = 600
# So the figures take no more than a hundredth of a core.
_REST_PER_SECOND = 100


class LatestQuality:
    """Worked out for each reader while that is quick, and otherwise only by `refresh`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: Quality | None = None
        self._turn = threading.Lock()

    def get(self) -> Quality:
        if kept := self._kept:
            return kept
        with self._turn:
            return self._kept or self._work_out()[0]

    def refresh(self) -> float:
        """Gives the seconds to rest."""
        with self._turn:
            _, seconds = self._work_out()
        return max(_LEAST_REST_SECONDS, _REST_PER_SECOND * seconds)

    def _work_out(self) -> tuple[Quality, float]:
        start = time.monotonic()
        found = quality(self._store)
        seconds = time.monotonic() - start
        with self._store.reading() as session:
            jobs = session.scalar(select(func.max(Job.id))) or 0
        self._kept = found if seconds > _QUICK_SECONDS and jobs > _FEW_JOBS else None
        return found, seconds
