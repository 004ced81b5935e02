"""All that a format may draw on, and what it makes of that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydicom import Dataset

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.subject import Subject
from boneage.imaging.header import encoded
from boneage.imaging.radiograph import Radiograph
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.identity import Reference, time_zone


@dataclass(frozen=True)
class Withdrawal:
    """Why a report is taken back, and the objects in which it went out."""

    reason: str
    objects: tuple[Reference, ...]

    @property
    def words(self) -> str:
        return f"This bone age report is withdrawn, and must not be used. Reason: {self.reason}"


@dataclass(frozen=True)
class ReportContent:
    """`subject` is what the assessment rests on, where options may have overridden the header.

    A picture has no `header`, and an image that cannot be decoded no `radiograph`. `predecessor`
    is the SR that this report replaces.
    """

    assessment: Assessment
    subject: Subject
    header: Dataset | None
    radiograph: Radiograph | None
    geometry: OverlayGeometry
    review: Review | None = None
    predecessor: Reference | None = None
    # A verified report went out before this one.
    corrects: bool = False
    withdrawal: Withdrawal | None = None
    _drawn: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def source(self) -> Dataset:
        """The header, for a format that needs a patient."""
        assert self.header is not None
        return self.header

    @property
    def revised(self) -> bool:
        return self.predecessor is not None

    @property
    def issued(self) -> datetime:
        """The same for every format. In the source's time zone if it names one, else in ours."""
        return self.once(_now)

    def once[T](self, draw: Callable[[ReportContent], T]) -> T:
        """For what several formats show, such as the overlay's picture."""
        if draw not in self._drawn:
            self._drawn[draw] = draw(self)
        drawn: T = self._drawn[draw]
        return drawn


def _now(content: ReportContent) -> datetime:
    zone = None if content.header is None else time_zone(content.header)
    return datetime.now(UTC).astimezone(zone)


@dataclass(frozen=True)
class Document:
    """A file's bytes, and the names by which a destination will know it."""

    content: bytes
    sop_instance_uid: str = ""
    sop_class_uid: str = ""
    series_uid: str = ""

    @property
    def names(self) -> dict[str, str]:
        return {name: each for name, each in vars(self).items() if name != "content"}

    @classmethod
    def of(cls, dataset: Dataset) -> Document:
        uids = (dataset.SOPInstanceUID, dataset.SOPClassUID, dataset.SeriesInstanceUID)
        return cls(encoded(dataset), *map(str, uids))
