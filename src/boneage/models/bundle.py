"""A model bundle: a folder with a card, and for each network its weights and its graph.

`NAME.safetensors` holds the only copy of the weights, in half precision. `NAME.onnx` is the same
network's graph without them, so that a CPU needs neither torch nor a cache.
"""

import hashlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError
from safetensors.numpy import load

from boneage.clinical.standards import STANDARD_MONTHS
from boneage.clinical.subject import SEXES, Sex
from boneage.errors import InputError, explain
from boneage.models.choice import DEFAULT_METHOD, ModelChoice
from boneage.paths import file_exists

SHIPPED = Path(__file__).resolve().with_name("bundles")
CARD = "card.json"
LOCATOR = "locator"
# Whatever a method has fitted beside its networks.
ARRAYS = "arrays"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Calibration(_Record):
    """The age is the network's plus the sex's offset. Age and interval stay inside the atlas.

    Half the 90% interval is the predicted spread, times `spread_factor`, times a multiplier that
    `spread_by_age` gives at some estimated ages.
    """

    offsets_months: dict[Sex, float]
    spread_factor: float
    youngest_months: float
    spread_by_age: tuple[tuple[float, float], ...] = Field(((0, 1),), min_length=1)

    def age(self, months: float, sex: Sex) -> float:
        return _inside_atlas(months + self.offsets_months.get(sex, 0.0), sex)

    def multiplier(self, age: float) -> float:
        ages, multipliers = zip(*self.spread_by_age, strict=True)
        return float(np.interp(age, ages, multipliers))

    def interval(self, age: float, spread_months: float, sex: Sex) -> tuple[float, float]:
        half = self.spread_factor * self.multiplier(age) * spread_months
        return _inside_atlas(age - half, sex), _inside_atlas(age + half, sex)


def _inside_atlas(months: float, sex: Sex) -> float:
    return float(min(max(months, 0), STANDARD_MONTHS[sex][-1]))


class Card(_Record):
    format: Literal[1] = 1
    method: str
    preset: str
    version: str
    backbone: str
    # The method's other settings.
    preprocessing: dict[str, JsonValue]
    calibration: Calibration
    sexes: tuple[Sex, ...] = SEXES
    data: dict[str, JsonValue]
    training: dict[str, JsonValue]
    scores: dict[str, JsonValue]
    licence: str
    checksums: dict[Annotated[str, Field(pattern=r"^\w+\.\w+$")], str]


@dataclass(frozen=True)
class StoredNetwork:
    graph: bytes
    weights: dict[str, NDArray[Any]]

    @classmethod
    def parse(cls, graph: bytes, weights: bytes) -> StoredNetwork:
        return cls(graph, load(weights))


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: Card

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        try:
            return cls(folder, Card.model_validate_json((folder / CARD).read_bytes()))
        except OSError as error:
            raise InputError(f"{folder} is not a model bundle: {CARD}: {error.strerror}") from error
        except ValidationError as error:
            raise InputError(f"{folder / CARD} is not a model card: {explain(error)}") from error

    @classmethod
    def chosen(cls, choice: ModelChoice) -> Bundle:
        shipped = shipped_methods()
        method = choice.method or DEFAULT_METHOD
        if choice.folder is None and method not in shipped:
            raise InputError(f"there is no method {method!r}; choose from: {', '.join(shipped)}")
        bundle = cls.open(choice.folder or SHIPPED / method)
        if choice.method not in (None, bundle.card.method):
            raise InputError(f"{bundle.folder} holds the method {bundle.card.method}, not {method}")
        return bundle

    def verify(self) -> None:
        for name in self.card.checksums:
            self.file(name)

    @property
    def has_arrays(self) -> bool:
        return network_files(ARRAYS)[1] in self.card.checksums

    def has_graph(self, name: str) -> bool:
        return network_files(name)[0] in self.card.checksums

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        return load(self.file(network_files(name)[1]))

    def network(self, name: str) -> StoredNetwork:
        return StoredNetwork.parse(*map(self.file, network_files(name)))

    def record_scores(self, manifest: str, scores: dict[str, JsonValue]) -> None:
        overall: JsonValue = {
            key: each for key, each in scores.items() if not key.startswith("by_")
        }
        scores = {**self.card.scores, manifest: overall}
        write_card(self.folder, self.card.model_copy(update={"scores": scores}))

    def file(self, name: str) -> bytes:
        """The shipped bundles share the default's locator."""
        shared = name in network_files(LOCATOR) and self.folder.resolve().parent == SHIPPED
        path = (SHIPPED / DEFAULT_METHOD if shared else self.folder) / name
        if not file_exists(path):
            raise InputError(f"the model bundle lacks {path}")
        content = path.read_bytes()
        if checksum(content) != self.card.checksums.get(name):
            raise InputError(f"{path} is damaged: its checksum is not the one in {CARD}")
        return content


def shipped_methods() -> list[str]:
    return sorted(folder.name for folder in SHIPPED.iterdir())


def network_files(name: str) -> tuple[str, str]:
    return f"{name}.onnx", f"{name}.safetensors"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def version_of(checksums: dict[str, str], calibration: Calibration) -> str:
    return f"{date.today():%Y.%m.%d}-{checksum(repr((checksums, calibration)).encode())[:8]}"


def check_unused(folder: Path) -> None:
    if (folder / CARD).exists():
        raise InputError(f"{folder} already holds a finished model; choose another --out")


def write_card(folder: Path, card: Card) -> None:
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
