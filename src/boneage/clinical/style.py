"""What a site has chosen for its reports."""

from dataclasses import dataclass

from boneage.settings.report import HeightReference, HeightUnits, ReportSettings


@dataclass(frozen=True)
class ReportStyle:
    """`template` is the text of the site's own impression."""

    height_reference: HeightReference = "cdc"
    height_units: HeightUnits = "cm"
    template: str | None = None

    @classmethod
    def of(cls, settings: ReportSettings) -> "ReportStyle":
        return cls(settings.height_reference, settings.height_units, settings.template_text)


DEFAULT = ReportStyle()
