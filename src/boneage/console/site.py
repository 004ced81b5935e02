"""What every page and endpoint works with."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from boneage.console import decoding
from boneage.console.accounts import Accounts
from boneage.console.latest_quality import LatestQuality
from boneage.console.name_index import NameIndex
from boneage.errors import InputError
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.settings import Settings
from boneage.store.database import Store
from boneage.worker.process import CrashError, WorkerProcess

_MOST_WAITING = 16
_REMEMBERED_IMAGES = 16


@dataclass(frozen=True)
class _Shown:
    """An image's file, and the pose that decides its greys."""

    file: str
    pose: str
    geometry: OverlayGeometry = field(compare=False)


class Site:
    """`announce` wakes the workers. Pixels are decoded in a child, which starts when needed."""

    def __init__(self, settings: Settings, store: Store, announce: Callable[[], None]) -> None:
        self.settings, self.store, self.announce = settings, store, announce
        self.accounts = Accounts(store)
        self.quality, self.names = LatestQuality(store), NameIndex()
        self._child = WorkerProcess(partial(decoding.warm_up, settings.logging))
        self._turn, self._queue = threading.Lock(), threading.Semaphore(_MOST_WAITING)
        self._radiograph = lru_cache(_REMEMBERED_IMAGES)(self._decode)

    def get_ready(self) -> float:
        """What a large store would keep the first reader waiting for. Gives the seconds to rest."""
        rest = self.quality.refresh()
        with self.store.reading() as session:
            self.names.catch_up(session)
        return rest

    def in_child[T](self, function: Callable[[], T]) -> T:
        if not self._queue.acquire(blocking=False):
            raise HTTPException(429, "too many images are waiting", {"Retry-After": "1"})
        try:
            with self._turn:
                return self._child.call(function, self.settings.job_seconds)
        finally:
            self._queue.release()

    def radiograph(self, file: str, geometry: OverlayGeometry) -> bytes:
        """As a JPEG. The last few are remembered."""
        return self._radiograph(_Shown(file, repr(geometry.pose), geometry))

    def expect(self, file: str, geometry: OverlayGeometry) -> None:
        """Decode an image before it is asked for. A fault is told when it is."""
        with suppress(HTTPException, InputError, CrashError):
            self.radiograph(file, geometry)

    def _decode(self, shown: _Shown) -> bytes:
        path = self.store.path(shown.file)
        return self.in_child(partial(decoding.radiograph, path, shown.geometry))

    def close(self) -> None:
        self._child.close()


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]
