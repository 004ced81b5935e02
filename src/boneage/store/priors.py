"""Which other studies are the same child's."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, contains_eager

from boneage.clinical.follow_up import Visit
from boneage.clinical.patients import is_placeholder, names_agree
from boneage.clinical.subject import SEXES
from boneage.store.states import ISSUED, ReportState
from boneage.store.tables import Image, Link, Report

# Far more than one child has. It bounds the work for an ID that many test patients share.
_MOST_STUDIES = 200


def other_studies(session: Session, image: Image, sex: str | None) -> list[Report]:
    """The report that counts for each other day, oldest first."""
    links = _links(session, image)
    same_id = (Image.patient_id == image.patient_id) & (Image.birth_date == image.birth_date)
    found = [] if is_placeholder(image.patient_id) else _citable(session, image, sex, same_id)
    found = [each for each in found if _same_child(each.image, image)]
    found = [each for each in found if each.original_id not in links]
    if linked := [other for other, same_child in links.items() if same_child]:
        found += _citable(session, image, sex, Report.original_id.in_(linked))
    by_day = {str(each.image.study_date): each for each in sorted(found, key=_rank)}
    return [by_day[day] for day in sorted(by_day)]


def priors_of(session: Session, image: Image, sex: str | None) -> list[Report]:
    """By the study's date, whatever the order in which they came."""
    others = other_studies(session, image, sex)
    return [each for each in others if str(each.image.study_date) < str(image.study_date)]


def visits(reports: Sequence[Report]) -> list[Visit]:
    return [visit for each in reports if (visit := each.assessment.visit)]


def parents_heights(session: Session, image: Image) -> tuple[float | None, float | None]:
    """The mother's and the father's, each from the latest of this child's reviews that has it."""
    sexes = [image.subject.sex] if image.subject.sex else SEXES
    others = [each for sex in sexes for each in other_studies(session, image, sex)]
    reviews = [each.review for each in sorted(others, key=lambda each: -each.id) if each.review]
    mother = next((each.mother_cm for each in reviews if each.mother_cm), None)
    father = next((each.father_cm for each in reviews if each.father_cm), None)
    return mother, father


def cites_soundly(session: Session, report: Report) -> bool:
    """Whether each earlier age that a report gives is still that child's, as it was given."""
    cited = report.assessment.priors
    standing = visits(priors_of(session, report.image, report.assessment.sex)) if cited else []
    ages = {(each.study_date, each.bone_age_months) for each in standing}
    return all((each.study_date, each.bone_age_months) in ages for each in cited)


def near_matches(session: Session, image: Image, sex: str | None) -> dict[Report, bool | None]:
    """Studies that may be this child's, each with a radiologist's word on it, if there is one."""
    links = _links(session, image)
    found = _citable(session, image, sex, Report.original_id.in_(links)) if links else []
    if not is_placeholder(image.patient_id):
        found += _citable(session, image, sex, Image.patient_id == image.patient_id)
    if image.birth_date and image.patient_name:
        born = _citable(session, image, sex, Image.birth_date == image.birth_date)
        found += [each for each in born if names_agree(each.image.patient_name, image.patient_name)]
    return {
        each: links.get(each.original_id)
        for each in sorted(found, key=lambda each: str(each.image.study_date))
        if each.original_id in links or not _same_child(each.image, image)
    }


def link(session: Session, image: Image, other: Image, *, same_child: bool) -> None:
    for one, two in ((image, other), (other, image)):
        pair = Link(original_id=one.original_id, other_id=two.original_id, same_child=same_child)
        session.merge(pair)


def _links(session: Session, image: Image) -> dict[int, bool]:
    query = select(Link.other_id, Link.same_child).where(Link.original_id == image.original_id)
    return dict(session.execute(query).all())


def _citable(
    session: Session, image: Image, sex: str | None, which: ColumnElement[bool]
) -> list[Report]:
    if not (sex and image.study_date):
        return []
    query = (
        select(Report)
        .join(Report.image)
        .options(contains_eager(Report.image))
        .where(which, Report.state.in_(ISSUED), Image.disputed_by.is_(None))
        .where(Image.study_date != image.study_date, Report.original_id != image.original_id)
    )
    found = session.scalars(query.order_by(Image.id.desc()).limit(_MOST_STUDIES))
    return [each for each in found if each.assessment.sex == sex and each.assessment.visit]


def _same_child(one: Image, other: Image) -> bool:
    universal = {one.universal_issuer, other.universal_issuer} - {None}
    return (
        (one.patient_id, one.issuer) == (other.patient_id, other.issuer)
        and len(universal) < 2
        and not is_placeholder(one.patient_id)
        and one.birth_date is not None
        and one.birth_date == other.birth_date
        and names_agree(one.patient_name, other.patient_name)
    )


def _rank(report: Report) -> tuple[bool | int, ...]:
    """A radiologist's word; what the PACS was given; the left hand; a PA view; the latest."""
    image = report.image
    left = image.side == "L" if image.side else not report.result.mirrored
    verified = report.state == ReportState.VERIFIED
    return verified, report.job.clinical, left, image.side == "L", image.view != "AP", report.id
