"""A bundle, loaded and ready to read hands."""

from collections.abc import Iterable
from functools import lru_cache

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.clinical.assessment import Estimate, Region
from boneage.clinical.subject import Sex
from boneage.models.batching import Batching
from boneage.models.bundle import Bundle
from boneage.models.choice import ModelChoice
from boneage.models.engine import Network, OnnxNetwork
from boneage.models.methods import Reading, method_named
from boneage.models.preprocessing import Prepared, R, prepare


class Model:
    def __init__(self, choice: ModelChoice) -> None:
        bundle = Bundle.chosen(choice)
        self.card = bundle.card
        self._method = method_named(self.card.method)
        self._locator = load_network(bundle, "locator", choice)
        self._network = load_network(bundle, "age", choice)

    def prepare(self, renderings: Iterable[R]) -> tuple[R, Prepared]:
        return prepare(renderings, self._locator, self.card.preprocessing)

    def read(self, prepared: Prepared, sex: Sex) -> Reading:
        return self._method(self._network, self.card.preprocessing, prepared.aligned, sex)

    def estimate(self, prepared: Prepared, sex: Sex) -> Estimate:
        reading, calibration = self.read(prepared, sex), self.card.calibration
        offset = calibration.offsets_months.get(sex, 0.0)
        months = max(0.0, reading.months + offset)
        half = calibration.spread_factor * reading.spread_months
        boxes = dict(zip(REGIONS, prepared.boxes(), strict=True))
        return Estimate(
            months=months,
            interval_months=(max(0.0, months - half), months + half),
            regions=tuple(
                Region(name, boxes[name], round(max(0.0, reading.region_months[name] + offset), 1))
                for name in REPORTED_REGIONS
            ),
            younger_than_training=months < calibration.youngest_months,
        )


@lru_cache(maxsize=4)
def load_model(choice: ModelChoice) -> Model:
    return Model(choice)


def load_network(bundle: Bundle, name: str, choice: ModelChoice) -> Network:
    if choice.device == "cpu":
        return OnnxNetwork(bundle.network(name), choice.threads)
    from boneage.models.torch_engine import TorchNetwork

    return Batching(TorchNetwork.of(bundle, name, choice.device, half=True))
