"""A bundle, loaded and ready to read hands."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.clinical.assessment import Estimate, Region
from boneage.clinical.subject import Sex
from boneage.clinical.wording import SEXES
from boneage.errors import NotAssessableError
from boneage.imaging.radiograph import Radiograph
from boneage.models.batching import Batching
from boneage.models.bundle import ARRAYS, LOCATOR, Bundle
from boneage.models.choice import ModelChoice, require_torch
from boneage.models.engine import Network, OnnxNetwork
from boneage.models.method import Prediction, Weights
from boneage.models.methods import method_of
from boneage.models.preprocessing import Prepared, Preprocessor
from boneage.models.projection import load_classifier

_POSSIBLE_MONTHS = (-24, 264)


class Model:
    def __init__(self, choice: ModelChoice, networks: Mapping[str, Network] | None = None) -> None:
        """`networks`, the locator among them, take the place of the bundle's own."""
        bundle = Bundle.chosen(choice)
        self.card, self.method = bundle.card, method_of(bundle.card)
        locator = networks[LOCATOR] if networks else load_network(bundle, LOCATOR, choice)
        classifier = load_classifier(choice.threads)
        self._preprocess = Preprocessor(locator, classifier, self.method.hand_pixels)
        self.weights = load_weights(bundle, choice, networks)

    def prepare(self, renderings: Iterable[Radiograph]) -> tuple[Radiograph, Prepared]:
        return self._preprocess(renderings)

    def read(self, prepared: Prepared, sex: Sex) -> Prediction:
        if sex not in self.card.sexes:
            raise NotAssessableError(f"this model was trained on no {SEXES[sex]} hands")
        prediction = self.method.read(self.weights, prepared.aligned, sex)
        # Also false for a NaN, which half precision can give.
        if not (
            _POSSIBLE_MONTHS[0] < prediction.months < _POSSIBLE_MONTHS[1]
            and prediction.spread_months < 240
        ):
            raise NotAssessableError("the model's answer is no possible bone age")
        return prediction

    def estimate(
        self, prepared: Prepared, sex: Sex, prediction: Prediction | None = None
    ) -> Estimate:
        """Calibrated, and in the source's pixels. Pass the prediction if it is at hand."""
        prediction = prediction or self.read(prepared, sex)
        calibration = self.card.calibration
        months = calibration.age(prediction.months, sex)
        boxes = dict(zip(REGIONS, prepared.boxes(), strict=True))
        regions = [
            (name, boxes[name], prediction.region_months[name])
            for name in REPORTED_REGIONS
            if name in prediction.region_months
        ] + [(area.name, prepared.box_of(area.view), area.months) for area in prediction.areas]
        return Estimate(
            months=months,
            interval_months=calibration.interval(months, prediction.spread_months, sex),
            regions=tuple(
                Region(name, box, None if age is None else round(calibration.age(age, sex), 1))
                for name, box, age in regions
            ),
            younger_than_training=months < calibration.youngest_months,
        )


@lru_cache(maxsize=8)
def load_model(choice: ModelChoice) -> Model:
    return Model(choice)


def load_weights(
    bundle: Bundle, choice: ModelChoice, given: Mapping[str, Network] | None = None
) -> Weights:
    names = method_of(bundle.card).network_names()
    networks = {
        name: given[name] if given else load_network(bundle, name, choice) for name in names
    }
    return Weights(networks, bundle.arrays(ARRAYS) if bundle.has_arrays else {})


def load_network(bundle: Bundle, name: str, choice: ModelChoice) -> Network:
    on_cpu = choice.device == "cpu"
    if on_cpu and bundle.has_graph(name):
        return OnnxNetwork(bundle.network(name), choice.threads)
    require_torch(f"the {bundle.card.preset} preset")
    from boneage.models.torch_engine import TorchNetwork

    # In half precision the locator may pick another peak, which moves the tiles and the age.
    network = TorchNetwork.of(bundle, name, choice.device, half=not on_cpu and name != LOCATOR)
    return network if on_cpu else Batching(network)
