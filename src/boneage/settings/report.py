"""A site's choices for its reports."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, PrivateAttr, model_validator

from boneage.settings.heights import HeightReference, HeightUnits
from boneage.settings.values import Lower, Place


class ReportSettings(BaseModel):
    """docs/report.md describes each of these."""

    model_config = ConfigDict(frozen=True)

    height_reference: Annotated[HeightReference, Lower] = "cdc"
    height_units: Annotated[HeightUnits, Lower] = "cm"
    impression_template: Place | None = None
    _template_text: str | None = PrivateAttr(None)

    @property
    def template_text(self) -> str | None:
        """As it was read and checked at start, whatever has happened to the file since."""
        return self._template_text

    @model_validator(mode="after")
    def _read_template(self) -> Self:
        if self.impression_template:
            from boneage.settings.template import read_template

            self._template_text = read_template(self.impression_template)
        return self
