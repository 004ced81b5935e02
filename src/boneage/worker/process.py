"""A process that can be replaced: a decoder may abort or hang, with nothing for Python to catch."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from boneage.errors import InputError, type_and_place

_START_SECONDS = 300
# Not by multiprocessing, which would run the caller's own script again, and which a pool's worker
# may not use at all.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; import boneage.worker.process as p; p.serve()"


class CrashError(Exception):
    """The call did not return. The message is safe to log."""


class WorkerProcess:
    """Runs one call at a time in a new Python process, which is started anew whenever it is lost.

    It ends when this process does, since its standard input then closes.
    """

    def __init__(self, warm_up: Callable[[], object]) -> None:
        self._warm_up = warm_up
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self._started()

    def call[T](self, function: Callable[[], T], seconds: float) -> T:
        """An InputError crosses over as it is; any other failure becomes a CrashError."""
        return self._exchange(self._started(), function, seconds)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes and waits.
            with suppress(OSError), process:
                process.kill()

    def _started(self) -> subprocess.Popen[bytes]:
        process = self._process
        if process and process.poll() is None:
            return process
        self.close()
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._process = process
        try:
            self._exchange(process, self._warm_up, _START_SECONDS)
        except BaseException:
            self.close()
            raise
        return process

    def _exchange[T](
        self, process: subprocess.Popen[bytes], function: Callable[[], T], seconds: float
    ) -> T:
        assert process.stdin
        assert process.stdout
        deadline = time.monotonic() + seconds
        timer = threading.Timer(seconds, process.kill)
        timer.daemon = True
        timer.start()
        try:
            _send(process.stdin, (function, seconds))
            answer: T | Exception = pickle.load(process.stdout)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            self.close()
            if time.monotonic() >= deadline:
                raise CrashError(f"the work took more than {seconds:g} seconds") from None
            raise CrashError("the worker process died, perhaps in an image decoder") from None
        except BaseException:
            # After Ctrl-C, this call's answer would otherwise be taken for the next one's.
            self.close()
            raise
        finally:
            timer.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve() -> None:
    # A signal to the whole group is for the parent, which lets the call in hand finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Whatever a library prints goes to standard error, and not among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError), answers:
        while True:
            _send(answers, _answer(*pickle.load(sys.stdin.buffer)))


def _answer(function: Callable[[], object], seconds: float) -> object:
    # If the parent is killed, nobody else would end a call that hangs.
    faulthandler.dump_traceback_later(seconds + 1, exit=True)
    try:
        return function()
    except InputError as error:
        return InputError(str(error))
    except Exception as error:  # noqa: BLE001 (the boundary of this process)
        return CrashError(type_and_place(error))
    finally:
        faulthandler.cancel_dump_traceback_later()


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
