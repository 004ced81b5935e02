"""A record, with the pictures and arrays that are no part of it."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import InitVar, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from boneage.api import work
from boneage.api.sources import Source
from boneage.api.work import Request
from boneage.api.workers import in_worker
from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.errors import InputError
from boneage.worker.process import CrashError

if TYPE_CHECKING:
    from PIL.Image import Image

    from boneage.imaging.radiograph import Array
    from boneage.models.region_shares import RegionShares


_MOST_KEPT_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Origin:
    """How a result came about. `image` is a file, or a key to the images that are kept."""

    request: Request
    image: Source | uuid.UUID


class _KeptImages:
    """The latest that came from memory. Were each kept by its result, a long loop would fill it."""

    def __init__(self) -> None:
        self._sources: OrderedDict[uuid.UUID, tuple[Source, int]] = OrderedDict()
        self._lock = threading.Lock()

    def keep(self, source: Source) -> Source | uuid.UUID:
        if isinstance(source.content, Path):
            return source
        key = uuid.uuid4()
        with self._lock:
            self._sources[key] = source, len(source.content)
            total = sum(size for _, size in self._sources.values())
            while total > _MOST_KEPT_BYTES and len(self._sources) > 1:
                total -= self._sources.popitem(last=False)[1][1]
        return key

    def find(self, image: Source | uuid.UUID) -> Source:
        if isinstance(image, Source):
            return image
        if kept := self._sources.get(image):
            return kept[0]
        raise InputError("this result's image is no longer in memory; assess it again")


_KEPT = _KeptImages()


@dataclass(frozen=True)
class Result(Assessment):
    """An `Assessment` that can look at its image again. `origin` is no field of the record."""

    origin: InitVar[Origin | None] = None

    def __post_init__(self, origin: Origin | None) -> None:
        object.__setattr__(self, "origin", origin)

    def overlay(self) -> "Image":
        """The picture that `assess --out` writes."""
        return self._again(work.overlay)

    def distribution(self) -> "tuple[Array, Array]":
        """Ages in months, and the probability that the network gives to each."""
        return self._again(work.distribution)

    def region_shares(self) -> "RegionShares":
        """How far the answer moves when each region in turn is blurred."""
        return self._again(work.shares)

    def _again[T](self, function: Callable[[Source, Request, Assessment], T]) -> T:
        origin: Origin | None = vars(self)["origin"]
        if origin is None or self.status == "error":
            raise InputError(f"the image was not read: {self.reason}")
        record = replace(self, origin=None)
        try:
            return in_worker(partial(function, _KEPT.find(origin.image), origin.request, record))
        except CrashError as error:
            raise InputError(str(error)) from None


def result_of(source: Source, request: Request) -> Result:
    try:
        record = in_worker(partial(work.assess, source, request))
    except CrashError as error:
        return failure(str(error), source.name)
    origin = Origin(request, _KEPT.keep(source))
    return Result(**vars(replace(record, source=source.name)), origin=origin)


def failure(reason: str, name: str | None) -> Result:
    return Result(**vars(replace(unreadable(reason), source=name)))
