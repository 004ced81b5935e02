"""One uploaded image, with what its sender says of the child. Nothing of it is kept."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated

from fastapi import File, Form, UploadFile

from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.decoding import Assessed, Upload
from boneage.console.site import Site
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats


@dataclass(frozen=True)
class UploadFields:
    """Each overrides the image's header."""

    file: Annotated[
        UploadFile, File(description="One DICOM file, or a picture such as PNG or JPEG")
    ]
    sex: Annotated[str | None, Form(description="M or F; a picture needs it")] = None
    birth_date: Annotated[str | None, Form(description="The birth date, YYYY-MM-DD")] = None
    study_date: Annotated[str | None, Form(description="The image's date, YYYY-MM-DD")] = None
    age_months: Annotated[str | None, Form(description="The age, in place of the dates")] = None
    height_cm: Annotated[str | None, Form(description="The child's, for the adult height")] = None
    weight_kg: Annotated[str | None, Form(description="For Roche-Wainer-Thissen")] = None
    mother_cm: Annotated[str | None, Form(description="Her height, for the target height")] = None
    father_cm: Annotated[str | None, Form(description="His height, for the target height")] = None
    method: Annotated[str | None, Form(description="A shipped method; else the node's")] = None

    @property
    def subject(self) -> Subject:
        return Subject.parse(
            self.sex,
            self.birth_date,
            self.study_date,
            self.height_cm,
            age_months=self.age_months,
            weight_kg=self.weight_kg,
            mother_cm=self.mother_cm,
            father_cm=self.father_cm,
        )

    def assess(
        self, site: Site, user: User, outputs: tuple[str, ...], today: date | None = None
    ) -> Assessed:
        model = ModelChoice.of(site.settings)
        model = replace(model, method=self.method, folder=None) if self.method else model
        formats, style = Formats.of(site.settings), ReportStyle.of(site.settings)
        upload = Upload(self.file.file.read(), self.subject, model, formats, style, outputs, today)
        audit.record(site.store, user.login, "assessed an upload")
        found = site.in_child(upload.assess)
        return replace(found, assessment=replace(found.assessment, source=self.file.filename))
