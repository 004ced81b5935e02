"""What every page and endpoint works with."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request

from boneage.console.accounts import Accounts
from boneage.console.decoding import warm_up
from boneage.settings import Settings
from boneage.store.database import Store
from boneage.worker.process import WorkerProcess

T = TypeVar("T")
_MOST_WAITING = 16


class Site:
    """`announce` wakes the workers. Pixels are decoded in a child, which starts when needed."""

    def __init__(self, settings: Settings, store: Store, announce: Callable[[], None]) -> None:
        self.settings, self.store, self.announce = settings, store, announce
        self.accounts = Accounts(store)
        self._child = WorkerProcess(partial(warm_up, settings.logging))
        self._turn, self._queue = threading.Lock(), threading.Semaphore(_MOST_WAITING)

    def in_child(self, function: Callable[[], T]) -> T:
        if not self._queue.acquire(blocking=False):
            raise HTTPException(429, "too many images are waiting", {"Retry-After": "1"})
        try:
            with self._turn:
                return self._child.call(function, self.settings.job_seconds)
        finally:
            self._queue.release()

    def close(self) -> None:
        self._child.close()


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]
