"""What a worker process is told, and what it does. Its parent need not load the pipeline."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from boneage.errors import InputError, type_and_place
from boneage.models.bundle import Bundle
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats
from boneage.settings import Settings
from boneage.settings.logs import Logging
from boneage.store import leases
from boneage.store.database import StoreAddress, open_store
from boneage.store.leases import Claim
from boneage.worker import process_tuning


@dataclass(frozen=True)
class Work:
    """A worker takes up to `at_once` jobs together, so that a GPU can batch them."""

    store: StoreAddress
    model: ModelChoice
    formats: Formats
    job_seconds: float
    at_once: int
    logging: Logging

    @classmethod
    def of(cls, settings: Settings) -> Work:
        if settings.device != "cpu" and settings.workers > 1:
            raise InputError("a GPU takes one process; run a worker for each, with --device cuda:N")
        model = ModelChoice.of(settings, settings.workers)
        of_rules = (ModelChoice(r.method, r.model) for r in settings.rules if r.method or r.model)
        for each in {model, *of_rules}:
            Bundle.chosen(each).verify()
        return cls(
            store=StoreAddress.of(settings),
            model=model,
            formats=Formats.of(settings),
            job_seconds=settings.job_seconds,
            at_once=1 if settings.device == "cpu" else settings.gpu_batch,
            logging=settings.logging,
        )

    def warm_up(self) -> None:
        self.logging.start()
        # Receiving comes before assessing. Only threads that start later take these settings on.
        process_tuning.give_way(5)
        process_tuning.keep_one_heap()
        process_tuning.reuse_memory()
        process_tuning.switch_promptly()
        with process_tuning.starting():
            from boneage.worker.processing import warm_up

            warm_up(self.model)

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
            cause = str(error) if isinstance(error, InputError) else type_and_place(error)
            leases.release(open_store(self.store), claim, cause)
