"""A thread that repeats one step of work, and rests when there is none."""

import logging
import threading
from collections.abc import Callable

from boneage.errors import type_and_place

log = logging.getLogger(__name__)

_REST_AFTER_FAULT_SECONDS = 2.0


class PeriodicTask:
    """`step` returns the seconds to rest. `wake` cuts a rest short."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step = step
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def ask_to_stop(self) -> None:
        self._stopping = True
        self.wake()

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        last_fault = None
        while True:
            # Cleared before the step and the check, so that no wake-up during either is lost.
            self._woken.clear()
            if self._stopping:
                return
            try:
                rest, fault = self._step(), None
            except Exception as error:  # noqa: BLE001 (a server may be restarting)
                rest, fault = _REST_AFTER_FAULT_SECONDS, type_and_place(error)
            if fault != last_fault:
                log.warning("%s: %s", self._thread.name, fault or "working again")
            last_fault = fault
            self._woken.wait(rest)
