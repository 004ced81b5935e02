"""What a worker process is told, and what it does. Its parent need not load the pipeline."""

from dataclasses import dataclass

from boneage.models.choice import ModelChoice
from boneage.worker.leases import Claim
from boneage.worker.logs import start_logging
from boneage.worker.store import StoreAddress


@dataclass(frozen=True)
class Work:
    store: StoreAddress
    model: ModelChoice
    three_d_sr: bool
    job_seconds: float
    log_level: str

    def warm_up(self) -> None:
        from boneage.worker.processing import warm_up

        start_logging(self.log_level)
        warm_up(self.model)

    def process(self, claim: Claim) -> None:
        from boneage.worker.processing import process

        process(claim, self.store, self.model, three_d=self.three_d_sr)
