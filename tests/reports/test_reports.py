import subprocess
from dataclasses import replace
from datetime import date

import highdicom
import numpy as np
import pytest
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage
from support.images import hand, hand_pixels, no_hand, reread, saved
from support.needs import program
from support.reports import assert_valid, dataset_of, identity, impression, items, number

from boneage.clinical.subject import Subject
from boneage.pipeline import assess_image
from boneage.reports.formats import PLAIN, Formats
from boneage.reports.identity import Reference, is_ours
from boneage.reports.overlay import draw_overlay

BONE_AGE = "85151-9"


def written(model, source, given=None, formats=PLAIN, **changes):
    source = reread(source)
    content = replace(assess_image(source, model, given), **changes)
    return content.assessment, *(dataset_of(content, name, formats) for name in ("sr", "overlay"))


def test_the_sr_carries_the_result_once_on_the_source_image(model, tmp_path):
    source = hand(Laterality="L")
    result, sr, _ = written(model, source)
    assert (sr.SOPClassUID, sr.VerificationFlag) == (ComprehensiveSRStorage, "UNVERIFIED")
    assert sr.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert number(sr, BONE_AGE) == result.bone_age_months
    assert number(sr, "121416") == result.z_score
    assert number(sr, "121033") == result.chronological_age_months
    normal_range = number(sr, "385524004"), number(sr, "371933006")
    assert normal_range == result.normal_range_months
    assert items(sr, "373098007") == []
    assert (number(sr, "INTERVAL90LO"), number(sr, "INTERVAL90HI")) == result.interval_months
    assert items(sr, "121402")[0].ConceptCodeSequence[0].CodeValue == "17621005"
    assert items(sr, "121058")[0].ConceptCodeSequence[0].CodeValue == "24724-7"
    assert items(sr, "111003")[0].TextValue == result.model_version
    assert items(sr, "272741003")[0].ConceptCodeSequence[0].CodeMeaning == "Left"
    assert "within the normal range" in impression(sr)

    content = highdicom.sr.srread(saved(sr, tmp_path / "sr.dcm")).content
    whole, *regions = content.get_planar_roi_measurement_groups()
    (measurement,) = whole.get_measurements(name=Code(BONE_AGE, "LN", "XR Bone age"))
    assert (measurement.value, measurement.unit.value) == (result.bone_age_months, "mo")
    assert len({group.tracking_uid for group in (whole, *regions)}) == 15
    for group, region in zip(regions, result.regions, strict=True):
        assert number(group[0], "REGIONAGE") == region.bone_age_months
        # OHIF would print each of these beside the box.
        assert (group.get_measurements(), group.finding_sites) == ([], [])
        assert group.roi.value[[0, 2]].ravel().tolist() == list(region.box)
        assert group.roi.ContentSequence[0].referenced_sop_instance_uid == source.SOPInstanceUID


def test_both_objects_join_the_sources_study_in_series_of_their_own(model):
    source = hand()
    _, sr, overlay = written(model, source)
    assert identity(sr) == identity(overlay) == identity(source)
    assert len({each.SeriesInstanceUID for each in (source, sr, overlay)}) == 3
    assert [is_ours(each) for each in (source, sr, overlay)] == [False, True, True]
    assert overlay.pixel_array.shape == (900, 1200, 3)


def test_options_change_the_result_but_not_where_it_is_filed(model):
    source = hand()
    result, sr, _ = written(model, source, Subject("F", date(2018, 6, 1)))
    assert (result.sex, result.chronological_age_months) == ("F", 96.0)
    assert items(sr, "121032")[0].ConceptCodeSequence[0].CodeValue == "F"
    assert identity(sr) == identity(source)


VARIANTS = {
    "normal": (lambda: hand(), "normal"),
    "delayed right hand": (lambda: hand(PatientBirthDate="20110101", Laterality="R"), "delayed"),
    "advanced": (lambda: hand(PatientBirthDate="20210101"), "advanced"),
    "placeholder": (lambda: hand(PatientBirthDate="19000101"), "indeterminate"),
    "odd dates": (lambda: hand(PatientBirthDate="14/03/2016", StudyTime="9.30"), "indeterminate"),
    "old dates": (lambda: hand(PatientBirthDate="2016.03.14", StudyTime="10:15:00"), "normal"),
    "long text": (
        lambda: hand(SpecificCharacterSet="ISO_IR 144", StudyDescription="Кисть " * 10),
        "normal",
    ),
    "bare issuer": (lambda: hand(IssuerOfPatientIDQualifiersSequence=[Dataset()]), "normal"),
    "two sizes": (lambda: hand(Rows=[720, 720]), None),
    "sex U": (lambda: hand(PatientSex="U"), None),
    "no hand": (lambda: hand(no_hand()), None),
    "cut off": (lambda: hand(hand_pixels()[:520]), None),
    "undecodable": (lambda: hand(PixelData=bytes(10)), None),
    "no size": (lambda: hand(Rows=..., Columns=...), None),
}


@pytest.mark.parametrize(
    ("variant", "three_d"),
    [*((each, False) for each in VARIANTS), ("normal", True), ("sex U", True)],
)
@pytest.mark.usefixtures("as_in_production")
def test_every_variant_is_valid_and_names_its_source(model, tmp_path, variant, three_d):
    make, conclusion = VARIANTS[variant]
    source = make()
    result, sr, overlay = written(model, source, formats=Formats(three_d=three_d))
    assert result.conclusion == conclusion
    assert (sr.SOPClassUID == Comprehensive3DSRStorage) == three_d
    series = sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert len(items(sr, "111028")) == 1
    if result.status == "rejected":
        assert "NUM" not in [each.value for each in sr.iterall() if each.keyword == "ValueType"]
        assert result.reason[1:] in impression(sr)
    assert_valid(sr, tmp_path)
    assert_valid(overlay, tmp_path)


@pytest.mark.parametrize("pixels", [hand_pixels(), no_hand()], ids=["assessed", "rejected"])
@pytest.mark.usefixtures("as_in_production")
def test_dcmtk_reads_the_report_on_a_source_with_an_invalid_uid(model, tmp_path, pixels):
    result, sr, overlay = written(model, hand(pixels, SOPInstanceUID="999.01.23"))
    assert_valid(overlay, tmp_path)
    series = sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "999.01.23"
    dump = subprocess.check_output([program("dsrdump", "dcmtk"), saved(sr, tmp_path / "sr.dcm")])
    assert (b"XR Bone age" in dump) == (result.status == "assessed")


def test_the_overlay_grows_to_hold_its_warnings(model):
    content = assess_image(hand(), model)
    warned = [content.assessment.warned(*["a warning " * 8] * n) for n in (0, 2, 6)]
    heights = [draw_overlay(replace(content, assessment=each)).height for each in warned]
    assert heights[0] == heights[1] == 900 < heights[2]


def test_a_new_version_names_its_predecessor(model, tmp_path):
    source = hand()
    _, first, _ = written(model, source)
    _, second, _ = written(model, source, predecessor=Reference.to(first))
    series = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert_valid(second, tmp_path)


def test_the_overlay_stands_the_hand_upright_without_mirroring_it(model):
    def pane(pixels):
        return written(model, hand(pixels))[2].pixel_array[::8, :660:8, 0].ravel()

    upright = pane(hand_pixels())
    assert np.corrcoef(upright, pane(255 - np.rot90(hand_pixels())))[0, 1] > 0.9
    assert np.corrcoef(upright, pane(hand_pixels()[:, ::-1]))[0, 1] < 0.8


def test_our_own_overlay_is_never_read_as_a_hand(model):
    _, _, overlay = written(model, hand())
    assert "our own reports" in assess_image(overlay, model).assessment.reason
