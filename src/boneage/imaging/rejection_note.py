"""Read a PACS's rejection note (IHE IOCM), by which it says that some objects are wrong."""

from pydicom import Dataset

from boneage.imaging.header import items, text

# 113039 is left out: objects that have only outlived a retention policy were never wrong.
_TITLES = {
    "113001": "for quality reasons",
    "113037": "for patient safety reasons",
    "113038": "for an incorrect worklist entry",
}


def why_rejected(note: Dataset) -> str | None:
    """None for any other key object selection."""
    for title in items(note, "ConceptNameCodeSequence"):
        if text(title, "CodingSchemeDesignator") == "DCM":
            return _TITLES.get(text(title, "CodeValue"))
    return None


def rejected_instances(note: Dataset) -> set[tuple[str, str]]:
    """Pairs of a study's UID and an instance's."""
    return {
        (text(study, "StudyInstanceUID"), text(instance, "ReferencedSOPInstanceUID"))
        for study in items(note, "CurrentRequestedProcedureEvidenceSequence")
        for series in items(study, "ReferencedSeriesSequence")
        for instance in items(series, "ReferencedSOPSequence")
    } | {
        (text(note, "StudyInstanceUID"), text(instance, "ReferencedSOPInstanceUID"))
        for content in items(note, "ContentSequence")
        for instance in items(content, "ReferencedSOPSequence")
    }
