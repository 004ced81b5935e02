"""What a site has chosen for its reports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from boneage.settings.heights import HeightReference, HeightUnits

if TYPE_CHECKING:
    from boneage.settings.report import ReportSettings


@dataclass(frozen=True)
class ReportStyle:
    """`template` is the text of the site's own impression."""

    height_reference: HeightReference = "cdc"
    height_units: HeightUnits = "cm"
    template: str | None = None

    @classmethod
    def of(cls, settings: ReportSettings) -> ReportStyle:
        return cls(settings.height_reference, settings.height_units, settings.template_text)


DEFAULT = ReportStyle()
