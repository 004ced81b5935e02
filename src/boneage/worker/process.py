"""A process that can be replaced: a decoder may abort or hang, with nothing for Python to catch."""

import faulthandler
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from boneage.errors import InputError, type_and_place

T = TypeVar("T")

_START_SECONDS = 300


class CrashError(Exception):
    """The call did not return. The message is safe to log."""


class WorkerProcess:
    """Runs one call at a time in a spawned process, which is started anew whenever it is lost."""

    def __init__(self, warm_up: Callable[[], object]) -> None:
        self._warm_up = warm_up
        self._process: BaseProcess | None = None

    def start(self) -> None:
        if self._process and self._process.is_alive():
            return
        self.close()
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        try:
            self._exchange(self._warm_up, _START_SECONDS)
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """An InputError crosses over as it is; any other failure becomes a CrashError."""
        self.start()
        return self._exchange(function, seconds)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.join()
            self._pipe.close()

    def _exchange(self, function: Callable[[], T], seconds: float) -> T:
        try:
            self._pipe.send((function, seconds))
            if not self._pipe.poll(seconds):
                self.close()
                raise CrashError(f"the work took more than {seconds:g} seconds")
            answer: T | Exception = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            raise CrashError("the worker process died, perhaps in an image decoder") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: "Connection[Any, Any]") -> None:
    # A signal to the whole group is for the parent, which lets the call in hand finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            function, seconds = pipe.recv()
            # If the parent is killed, nobody else would end a call that hangs.
            faulthandler.dump_traceback_later(seconds + 1, exit=True)
            try:
                answer = function()
            except InputError as error:
                answer = InputError(str(error))
            except Exception as error:  # noqa: BLE001 (the boundary of this process)
                answer = CrashError(type_and_place(error))
            faulthandler.cancel_dump_traceback_later()
            pipe.send(answer)
