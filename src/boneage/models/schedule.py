"""A training stage's length, batch size, learning rate and optimiser."""

from dataclasses import dataclass
from typing import Literal

_WARM_UP_STEPS = 150
_DECAY_SHARE = 0.5


@dataclass(frozen=True)
class Schedule:
    """`drop` is a factor for the rate, and the epochs between its uses, as the papers have it.

    Without one the rate rises, holds, and falls to zero. Until the fall, a run can resume as a
    longer one.
    """

    epochs: float
    batch: int = 24
    rate: float = 1e-3
    optimiser: Literal["muon", "adamw", "sgd"] = "muon"
    weight_decay: float = 0.1
    drop: tuple[float, int] | None = None
    # For a network that needs as many steps on a few hands as on many.
    steps: int | None = None

    def rate_at(self, step: int, steps: int) -> float:
        if self.drop:
            factor, every = self.drop
            return float(self.rate * factor ** (step * self.epochs // steps // every))
        rising = (step + 1) / min(_WARM_UP_STEPS, 0.2 * steps)
        return self.rate * min(1.0, rising, (steps - step) / (_DECAY_SHARE * steps))
