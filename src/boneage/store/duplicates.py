"""How an arriving image relates to the earlier ones with its SOP Instance UID."""

from enum import Enum, auto

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Review
from boneage.clinical.patients import is_placeholder, names_agree
from boneage.imaging.fingerprint import forms_of, look_alike, same_size
from boneage.store.reports import standing_report
from boneage.store.states import Standing
from boneage.store.tables import Image

# Faulty equipment may give every image the same UID.
_MOST_NAMESAKES = 200


class Relation(Enum):
    COPY = auto()
    CORRECTION = auto()
    OTHER_PATIENT = auto()
    # Only the decoded pixels can tell.
    UNKNOWN = auto()


Relatives = dict[Image, Relation]


def relatives_of(session: Session, new: Image) -> Relatives:
    """Oldest first. Another image that merely has the same UID is left out."""
    query = select(Image).where(Image.sop_instance_uid == new.sop_instance_uid)
    query = query.where(Image.standing.in_([Standing.CURRENT, Standing.WITHDRAWN]))
    if new.id:
        query = query.where(Image.id < new.id)
    earlier = session.scalars(query.order_by(Image.id.desc()).limit(_MOST_NAMESAKES)).all()
    for old in earlier:
        if new.decoded is None and old.digest and old.checksum == new.checksum:
            new.decoded, new.digest, new.thumbnail = True, old.digest, old.thumbnail
    relations = {old: _relation(session, old, new) for old in reversed(earlier)}
    return {old: relation for old, relation in relations.items() if relation}


def those(relatives: Relatives, *relations: Relation) -> list[Image]:
    return [image for image, relation in relatives.items() if relation in relations]


def same_patient(one: Image, other: Image) -> bool:
    """By ID and issuer, or by name where the ID names nobody."""
    same_study = one.study_uid == other.study_uid
    if one.patient_id != other.patient_id:
        return False
    if is_placeholder(one.patient_id):
        named = bool(one.patient_name.strip("^= "))
        return names_agree(one.patient_name, other.patient_name) and (same_study or named)
    issuers = [(one.issuer, other.issuer), (one.universal_issuer, other.universal_issuer)]
    # A PACS often adds the issuer that the modality left out.
    return all(a == b or None in (a, b) or (same_study and not (a and b)) for a, b in issuers)


def same_child(one: Image, other: Image) -> bool:
    """Whether a report on the one could still stand in the other's follow-up."""
    sexes = {one.subject.sex, other.subject.sex} - {None}
    return (
        same_patient(one, other)
        and names_agree(one.patient_name, other.patient_name)
        and one.birth_date == other.birth_date
        and len(sexes) < 2
    )


def _relation(session: Session, old: Image, new: Image) -> Relation | None:
    same, patient = _same_pixels(old, new), same_patient(old, new)
    was, now = old.subject, new.subject
    born_alike = (was.birth_date, was.sex) == (now.birth_date, now.sex)
    # Under one ID, another name alone may be a correction. With another birth date it is not.
    births = {old.birth_date, new.birth_date} - {None}
    if len(births) > 1 and not names_agree(old.patient_name, new.patient_name):
        patient = False
    # What a person has withdrawn comes back only if something that its age rests on has changed.
    if old.standing == Standing.WITHDRAWN and patient and born_alike and same is not False:
        return Relation.COPY if same or new.compared else Relation.UNKNOWN
    if not patient or old.study_uid != new.study_uid:
        if same:
            return Relation.CORRECTION if patient else Relation.OTHER_PATIENT
        return Relation.UNKNOWN if same is None else None
    report = standing_report(session, old)
    if not _same_details(old, new, report.review if report else None):
        return Relation.CORRECTION
    # A copy that cannot be decoded takes nothing away.
    if same or new.decoded is False:
        return Relation.COPY
    if same is None:
        return Relation.COPY if new.compared else Relation.UNKNOWN
    return Relation.CORRECTION if new.decoded else Relation.UNKNOWN


def _same_pixels(old: Image, new: Image) -> bool | None:
    if old.checksum in forms_of(new.checksum):
        return True
    if not same_size(old.checksum, new.checksum) or False in (old.decoded, new.decoded):
        return False
    if not (old.digest and new.digest):
        return None
    if old.digest == new.digest:
        return True
    return (old.lossy or new.lossy) and look_alike(old.thumbnail or b"", new.thumbnail or b"")


def _same_details(old: Image, new: Image, review: Review | None) -> bool:
    """A header that drops a name, an accession number or a measurement has corrected nothing."""
    was, now = old.subject, new.subject
    facts = ["age_months", "side"]
    # Once a radiologist has spoken, only a review changes a measurement.
    facts += [] if review else ["height_cm", "weight_kg", "mother_cm", "father_cm"]
    stated = ({getattr(was, name), getattr(now, name)} - {None} for name in facts)
    return (
        (was.birth_date, was.study_date) == (now.birth_date, now.study_date)
        and all(len(each) < 2 for each in stated)
        and now.sex in ({was.sex, review.sex} if review else {was.sex})
        and new.accession in (old.accession, "")
        and _spelling(new.patient_name) in (_spelling(old.patient_name), "")
    )


def _spelling(name: str) -> str:
    return name.rstrip("^= ").casefold()
