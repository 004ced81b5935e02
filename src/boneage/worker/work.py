"""What a worker process is told, and what it does. Its parent need not load the pipeline."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from boneage.clinical.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.worker import leases, process_tuning
from boneage.worker.formats import Formats
from boneage.worker.leases import Claim
from boneage.worker.logs import Logging, whereabouts
from boneage.worker.store import StoreAddress, open_store


@dataclass(frozen=True)
class Work:
    """A worker takes up to `at_once` jobs together, so that a GPU can batch them."""

    store: StoreAddress
    model: ModelChoice
    formats: Formats
    job_seconds: float
    at_once: int
    logging: Logging

    def warm_up(self) -> None:
        from boneage.worker.processing import warm_up

        self.logging.start()
        # Receiving comes before assessing. Only threads that start later take these settings on.
        process_tuning.give_way(5)
        process_tuning.keep_one_heap()
        process_tuning.reuse_memory()
        process_tuning.switch_promptly()
        warm_up(self.model)
        process_tuning.forget_imports()

    def claim(self, share: leases.Share = "all") -> list[Claim]:
        store = open_store(self.store)
        return leases.claim(store, self.job_seconds, self.at_once, share)

    def process(self, claims: Sequence[Claim]) -> None:
        with ThreadPoolExecutor(self.at_once) as pool:
            list(pool.map(self._attempt, claims))

    def _attempt(self, claim: Claim) -> None:
        from boneage.worker.processing import process

        try:
            process(claim, self.store, self.model, self.formats)
        except Exception as error:  # noqa: BLE001 (the boundary of a job)
            cause = str(error) if isinstance(error, InputError) else whereabouts(error)
            leases.release(open_store(self.store), claim, cause)
