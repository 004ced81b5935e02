"""Decide from its header alone whether an image is meant for us."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pydicom import Dataset
from pydicom.uid import UID

from boneage.dicom_node.protocol import IMAGE_CLASSES
from boneage.imaging.header import items, text
from boneage.imaging.subject import subject_of
from boneage.settings import Settings

# OT and SC are what film scanners and importers write.
_MODALITIES = ("CR", "DX", "RG", "OT", "SC", "")
# These patterns see text as `_words` leaves it: in lower case, without accents or punctuation.
_BODY_PART = re.compile(r"hand|wrist|\bup exm\b|(?<!lower )(?<!lower)extremity|^$")
_BONE_AGE = re.compile(
    r"\b(bone|skeletal) ?(age|maturity|maturation)\b|\bgreulich|(knochen|skelett) ?alter"
    r"|(bot|skelet)leeftijd|\bage osseux|\b(edad|idade|eta) oss?ea|(skj?elett?|knogle)aa?lder"
    r"|\bluustoika|\bwiek\w* kostn|\bkostni\w* vek|\bkemik yas|костн\w+ возраст"
    r"|骨龄|骨齡|骨年齢|골연령"
)
_SIDE_VIEWS = ("LL", "RL", "LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO")
_OBLIQUE = r"obl|obliqu?[aeo]|oblicu[ao]|obliek|schrae?g|schuin|sned|vridning|skos|skosn[aey]"
_LATERAL = r"lat|laterale?|lateraal|seitl|seitlich|profil|perfil|boczn[aey]"
_SIDE_WORDS = re.compile(rf"\b({_OBLIQUE}|{_LATERAL})\b|斜位|侧位|側面")
_FRONT = r"p ?a|a ?p|d ?p|d ?v|face|frente|frontale?|dorso ?(palm|vol)ar|postero ?anterior"
_HAND_SIDE = r"l|r|lt|rt|left|right|li|re|links|rechts"
_FRONT_WORDS = re.compile(
    rf"\b({_FRONT})\b(?! ({_OBLIQUE})( ({_HAND_SIDE}))?$)|正位|正面|正[斜侧]位"
)
_DESCRIPTIONS = (
    "StudyDescription",
    "SeriesDescription",
    "ProtocolName",
    "RequestedProcedureDescription",
    "ScheduledProcedureStepDescription",
    "PerformedProcedureStepDescription",
    "BodyPartExamined",
)
_PROCEDURE_CODES = (
    "ProcedureCodeSequence",
    "RequestedProcedureCodeSequence",
    "ScheduledProtocolCodeSequence",
    "PerformedProtocolCodeSequence",
)
_ADULT_YEARS = 22
_LONGEST_LIFE_YEARS = 110


@dataclass(frozen=True)
class Routing:
    """What a site adds to the rules below."""

    bone_age_studies_only: bool = False
    bone_age_terms: tuple[str, ...] = ()
    bone_age_codes: tuple[str, ...] = ()
    side_view_terms: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.bone_age_studies_only,
            settings.bone_age_terms,
            settings.bone_age_codes,
            settings.side_view_terms,
        )


DEFAULT_ROUTING = Routing()


def why_ignored(header: Dataset, routing: Routing = DEFAULT_ROUTING) -> str | None:
    """The reason quotes nothing from the header, so that it is safe to log."""
    if UID(text(header, "SOPClassUID")) not in IMAGE_CLASSES:
        return "it is not a radiograph"
    reason = why_series_ignored(header, routing)
    return reason or ("the patient is over 21" if _is_adult(header) else None)


def why_series_ignored(header: Dataset, routing: Routing) -> str | None:
    """What can be told from a query's answer, too."""
    if text(header, "Modality").upper() not in _MODALITIES:
        return "it is not a radiograph"
    if routing.bone_age_studies_only and not _names_bone_age(header, routing):
        return "the study's description does not name bone age"
    if _is_other_body_part(header, routing):
        return "the header names another body part"
    if _is_side_view(header, routing):
        return "it is a lateral or oblique view"
    return None


def is_relabelled(header: Dataset, routing: Routing = DEFAULT_ROUTING) -> bool:
    """Whether the header names a side view or another body part. Such an image is ignored."""
    return _is_side_view(header, routing) or _is_other_body_part(header, routing)


def _words(written: str) -> str:
    letters = unicodedata.normalize("NFKD", written.casefold())
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFC", plain)).strip()


def _has_term(words: str, terms: Iterable[str]) -> bool:
    """As whole words, but for the scripts that put no space between them."""
    patterns = (rf"(?<![a-z0-9]){re.escape(_words(term))}(?![a-z0-9])" for term in terms)
    return any(re.search(pattern, words) for pattern in patterns)


def _names_bone_age(header: Dataset, routing: Routing) -> bool:
    places = [header, *items(header, "RequestAttributesSequence")]
    codes = [code for place in places for key in _PROCEDURE_CODES for code in items(place, key)]
    wanted = {each.casefold() for each in routing.bone_age_codes}
    if any(text(code, "CodeValue").casefold() in wanted for code in codes):
        return True
    described = [text(place, keyword) for place in places for keyword in _DESCRIPTIONS]
    described += [text(code, "CodeMeaning") for code in codes]
    return any(
        _BONE_AGE.search(words) or _has_term(words, routing.bone_age_terms)
        for words in map(_words, described)
    )


def _is_other_body_part(header: Dataset, routing: Routing) -> bool:
    """In a bone age study the body part is often only what the equipment was last set to."""
    part = _words(text(header, "BodyPartExamined"))
    return not (_BODY_PART.search(part) or _names_bone_age(header, routing))


def _is_side_view(header: Dataset, routing: Routing) -> bool:
    def names_side(words: str) -> bool:
        return bool(_SIDE_WORDS.search(words)) or _has_term(words, routing.side_view_terms)

    position = text(header, "ViewPosition")
    coded = [text(code, "CodeMeaning") for code in items(header, "ViewCodeSequence")]
    stated = _words(" ".join([position, *coded]))
    if position.upper() in _SIDE_VIEWS or names_side(stated):
        return True
    # A protocol may cover several views, so it counts only where nothing else names one.
    protocol = "" if stated else text(header, "ProtocolName")
    # In a Polish protocol, "5 lat" is an age.
    protocol = re.sub(r"(?i)\d[ _]*lat\b", "", protocol)
    for described in (text(header, "SeriesDescription"), protocol):
        # A series called "PA, lateral" or "PA/oblique" may hold either; "PA oblique" is one view.
        words = _words(re.sub(r"[,/+&]", " and ", described))
        if _FRONT_WORDS.search(words):
            return False
        if names_side(words):
            return True
    return False


def _is_adult(header: Dataset) -> bool:
    subject = subject_of(header)
    if subject.age_months is not None:
        return subject.age_months >= 12 * _ADULT_YEARS
    # Beside a placeholder birth date, PatientAge has usually been worked out from it.
    years = re.fullmatch(r"(\d{1,3})Y", text(header, "PatientAge").upper())
    trusted = subject.birth_date is None or subject.study_date is None
    return bool(trusted and years and _ADULT_YEARS <= int(years[1]) <= _LONGEST_LIFE_YEARS)
