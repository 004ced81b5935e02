"""Tell each destination that had a report, in its own way, that the report is withdrawn."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from boneage.errors import InputError, type_and_place
from boneage.imaging.header import MALFORMED, quiet
from boneage.imaging.reading import read_dicom
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.content import ReportContent, Withdrawal
from boneage.reports.formats import FORMATS, NOTICES, Formats
from boneage.reports.identity import UTF_8, Reference
from boneage.reports.sr_items import item
from boneage.settings.address import protocol_of
from boneage.store import deliveries
from boneage.store.database import Store
from boneage.store.files import Staging, staging
from boneage.store.reports import reports_of
from boneage.store.states import UNFINISHED, DeliveryState, Notices
from boneage.store.tables import Image, Job, Output, Report, now
from boneage.store.transitions import note

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Notifier:
    store: Store
    formats: Formats

    def step(self) -> float:
        # A corrected report that is on its way may take this one's place, and need no notice.
        busy = exists().where(
            Image.original_id == Report.original_id,
            Job.image_id == Image.id,
            Job.status.in_(UNFINISHED),
        )
        due = select(Report).where(Report.notices_due.in_(list(Notices)), ~busy).limit(1)
        with self.store.reading() as session:
            if session.scalar(due.with_only_columns(Report.id)) is None:
                return _POLL_SECONDS
        with staging(self.store) as files, self.store.writing() as session:
            if first := session.scalar(due):
                # The latest first, whose notice may speak for the earlier ones too.
                for report in reversed(reports_of(session, first.image)):
                    self._notify(session, files, report)
                files.place(session)
        return 0

    def _notify(self, session: Session, files: Staging, report: Report) -> None:
        protocols = NOTICES.keys() - ({"dicom"} if report.notices_due != Notices.ALL else set())
        report.notices_due = None
        for destination in _untold(session, report) if report.withdrawn_as else ():
            protocol = protocol_of(destination)
            if protocol not in protocols:
                continue
            kind = NOTICES[protocol]
            try:
                notice = report.files.get(kind) or self._write(files, report, kind)
            except MALFORMED as error:
                if isinstance(error, OSError):
                    raise
                # It stays listed, and must not hold up the others.
                note(session, report.job_id, f"no {kind}: {type_and_place(error)}", trouble=True)
                continue
            session.add(notice)
            report.job.files_since = now()
            deliveries.queue(session, report.job, notice, destination)

    def _write(self, files: Staging, report: Report, kind: str) -> Output:
        protocol = FORMATS[kind].protocol
        sent = [
            e for e in report.outputs if FORMATS[e.kind].protocol == protocol and not e.is_notice
        ]
        # Under the header that they went out with, which may be a later route's.
        image = next(delivery.job.image for each in sent for delivery in each.deliveries)
        objects = tuple(
            Reference(image.study_uid, each.series_uid, each.sop_class_uid, each.sop_instance_uid)
            for each in sent
        )
        content = ReportContent(
            report.assessment,
            image.subject,
            self._header(image),
            None,
            OverlayGeometry(),
            withdrawal=Withdrawal(str(report.reason), objects),
        )
        document = self.formats.write(kind, content)
        file = files.add("results", document.content, Path(FORMATS[kind].file_name).suffix)
        return Output(report=report, kind=kind, file=file, **document.names)

    def _header(self, image: Image) -> Dataset:
        """What the row remembers of it, if the file has gone."""
        try:
            return read_dicom(self.store.path(str(image.file)))
        except InputError, FileNotFoundError:
            return _remembered_header(image)


def _untold(session: Session, report: Report) -> list[str]:
    every = deliveries.deliveries_of([report])
    had = {
        each.destination for each in every if each.may_have_arrived and not each.output.is_notice
    }
    notices = (each for each in every if each.output.is_notice)
    stopped = (DeliveryState.REFUSED, DeliveryState.CANCELLED)
    told = {each.destination for each in notices if each.state not in stopped}
    return deliveries.still_served(session, sorted(had - told))


def _remembered_header(image: Image) -> Dataset:
    days = {"PatientBirthDate": image.birth_date, "StudyDate": image.study_date}
    stated: dict[str, Any] = {
        "SpecificCharacterSet": UTF_8,
        "SOPInstanceUID": image.sop_instance_uid,
        "StudyInstanceUID": image.study_uid,
        "AccessionNumber": image.accession,
        "PatientID": image.patient_id,
        "IssuerOfPatientID": image.issuer,
        "PatientName": image.patient_name,
        "PatientSex": image.subject.sex,
        **{keyword: f"{day:%Y%m%d}" for keyword, day in days.items() if day},
    }
    if entity := image.universal_issuer:
        issuer = item(
            UniversalEntityID=entity, UniversalEntityIDType="URI" if ":" in entity else "ISO"
        )
        stated["IssuerOfPatientIDQualifiersSequence"] = [issuer]
    header = Dataset()
    with quiet():
        for keyword, value in stated.items():
            setattr(header, keyword, value)
    return header
