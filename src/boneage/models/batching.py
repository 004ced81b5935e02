"""Join the calls that several threads make to one network, which keeps a GPU busy."""

import threading
from concurrent.futures import Future

import numpy as np

from boneage.models.engine import Network
from boneage.models.geometry import Array

Arrays = dict[str, Array]


class Batching:
    """Whoever gets the network runs all the calls that have gathered, so none waits for a timer.

    Each call must hold one item along its first axis.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._gathered: list[tuple[Arrays, Future[Arrays]]] = []
        self._gathering, self._running = threading.Lock(), threading.Lock()

    def __call__(self, **inputs: Array) -> Arrays:
        answer: Future[Arrays] = Future()
        with self._gathering:
            self._gathered.append((inputs, answer))
        with self._running:
            if not answer.done():
                self._run_gathered()
        return answer.result()

    def _run_gathered(self) -> None:
        with self._gathering:
            calls, self._gathered = self._gathered, []
        try:
            joined = {
                name: np.concatenate([each[name] for each, _ in calls]) for name in calls[0][0]
            }
            outputs = self._network(**joined)
        except Exception as error:  # noqa: BLE001 (each caller raises it)
            for _, answer in calls:
                answer.set_exception(error)
        else:
            for at, (_, answer) in enumerate(calls):
                answer.set_result({name: each[at : at + 1] for name, each in outputs.items()})
