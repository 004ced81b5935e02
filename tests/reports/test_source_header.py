"""What our DICOM objects take from the source's header, however it is written."""

import json
import random
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from io import BytesIO

import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ComprehensiveSRStorage
from support.images import encoded, hand, reread, saved
from support.needs import program
from support.reports import (
    IDENTITY,
    assert_valid,
    content_about,
    dataset_of,
    identity,
    impression,
    items,
    text_of,
)

from boneage.clinical.assessment import Review
from boneage.imaging.header import MALFORMED, quiet
from boneage.reports.content import Withdrawal
from boneage.reports.formats import FORMATS, PLAIN
from boneage.reports.identity import Reference

REVIEW = Review("Dvořák^Jiří", "20270102101500+0100", 125, "M")
PIXELS = np.arange(64, dtype=np.uint8).reshape(8, 8)


def header(**attributes):
    return reread(hand(PIXELS, **attributes))


def with_bytes(source, keyword, vr, content):
    tag = Tag(keyword)
    source[tag] = RawDataElement(tag, vr, len(content), content, 0, False, True)
    return source


def objects(source, review=None, names=("sr", "overlay", "pdf")):
    content = content_about(source, review=review)
    return [dataset_of(content, name) for name in names]


@pytest.mark.parametrize("missing", [..., None], ids=["deleted", "blank"])
@pytest.mark.parametrize("kept", [(), ("PatientSex",)], ids=["rejected", "assessed"])
def test_every_type_2_attribute_may_be_missing(tmp_path, kept, missing):
    source = header(**dict.fromkeys(set(IDENTITY) - {"StudyInstanceUID", *kept}, missing))
    for report in objects(source, names=("sr", "overlay")):
        assert identity(report) == identity(source)
        assert_valid(report, tmp_path)


@pytest.mark.usefixtures("as_in_production")
@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        ("ISO 2022 IR 100", "Müller^Zoë"),
        ("ISO_IR 100", "Åse Sørensen"),
        ("ISO_IR 6", "NOCARET"),
    ],
)
def test_names_arrive_unchanged_and_are_never_quoted(
    tmp_path, caplog, recwarn, character_set, name
):
    source = header(SpecificCharacterSet=character_set, PatientName=name)
    for report in objects(source, names=("sr", "overlay")):
        assert (report.SpecificCharacterSet, str(report.PatientName)) == ("ISO_IR 192", name)
        assert_valid(report, tmp_path)
    assert name not in caplog.text + "".join(str(each.message) for each in recwarn)


def test_an_issuer_is_decoded_by_the_sources_character_set():
    issuer = Dataset()
    issuer.LocalNamespaceEntityID = "Больница"
    source = header(SpecificCharacterSet="ISO_IR 144", IssuerOfAccessionNumberSequence=[issuer])
    for report in objects(source):
        assert report.IssuerOfAccessionNumberSequence[0].LocalNamespaceEntityID == "Больница"


def test_an_id_that_breaks_its_own_character_set_goes_over_byte_for_byte():
    source = with_bytes(header(SpecificCharacterSet="ISO_IR 192"), "PatientID", "LO", b"ID\xe912 ")
    assert [each.get_item("PatientID").value for each in objects(source)] == [b"ID\xe912 "] * 3


NAMES = {
    "GBK": "测试^儿童 ".encode("gbk"),
    "Latin-1": "Müller^Zoë".encode("latin-1"),
    "UTF-8 that ends like a space": "Nguyễn^Hà".encode(),
    "Shift JIS with a backslash": "表^能 ".encode("shift_jis"),
    "ISO 2022": "山田^太郎 ".encode("iso2022_jp"),
}


@pytest.mark.usefixtures("as_in_production")
@pytest.mark.parametrize(
    ("name", "character_set"),
    [*((each, ...) for each in NAMES.values()), (NAMES["GBK"], ""), (NAMES["GBK"], "ISO_IR 6")],
    ids=[*NAMES, "blank set", "ASCII set"],
)
def test_a_name_without_a_character_set_keeps_its_bytes(name, character_set):
    source = with_bytes(header(SpecificCharacterSet=character_set), "PatientName", "PN", name)
    for report in objects(source, REVIEW, ("pdf", "sr", "overlay")):
        assert report.get_item("PatientName").value == name
        assert "SpecificCharacterSet" not in report


@pytest.mark.parametrize("name", list(NAMES.values())[:4], ids=list(NAMES)[:4])
def test_the_bytes_are_kept_though_the_name_has_been_read_before(name):
    source = with_bytes(header(SpecificCharacterSet=...), "PatientName", "PN", name)
    assert source.PatientName
    (sr,) = objects(source, names=["sr"])
    assert sr.get_item("PatientName").value == name


def test_beside_such_a_name_our_own_text_is_ascii_and_no_letter_is_guessed(tmp_path):
    source = with_bytes(header(SpecificCharacterSet=...), "PatientName", "PN", NAMES["Latin-1"])
    content = content_about(source, review=REVIEW)
    sr, pdf = (dataset_of(content, name) for name in ("sr", "pdf"))
    assert sr.VerifyingObserverSequence[0].VerifyingObserverName == "Dvorak^Jiri"
    assert items(sr, "121106")[0].TextValue == "Verified by Dvorak, Jiri."
    assert "Verified by Dvořák, Jiří." in text_of(pdf)
    unknown = "M\ufffdller, Zo\ufffd"
    assert unknown in text_of(pdf)
    bundle = json.loads(PLAIN.write("fhir", content).content)
    assert bundle["entry"][0]["resource"]["subject"]["display"] == unknown
    sr.PatientName = "ASCII^NAME"
    assert_valid(sr, tmp_path)


@pytest.mark.parametrize(
    ("given", "kept"), [("+0930", "+0930"), ("-1200", "-1200"), ("-0000", "+0000")]
)
def test_our_times_are_in_the_sources_time_zone(tmp_path, given, kept):
    for report in objects(header(TimezoneOffsetFromUTC=given), REVIEW):
        assert (report.TimezoneOffsetFromUTC, report.StudyTime) == (kept, "101500")
        for kind in ("Content", "InstanceCreation"):
            written = f"{report.get(f'{kind}Date')}{report.get(f'{kind}Time')}{kept}"
            ago = datetime.now(UTC) - datetime.strptime(written, "%Y%m%d%H%M%S.%f%z")
            assert timedelta(0) <= ago < timedelta(minutes=10)
        assert_valid(report, tmp_path)


@pytest.mark.parametrize("given", [..., "CET", "+2500"])
def test_no_time_zone_is_claimed_for_a_study_that_names_none(given):
    (sr,) = objects(header(TimezoneOffsetFromUTC=given), names=["sr"])
    assert "TimezoneOffsetFromUTC" not in sr


@pytest.mark.usefixtures("as_in_production")
@pytest.mark.parametrize("content", [b"", b"1.2\\3.4 ", b"\xff\xfe", b"1.02"])
@pytest.mark.parametrize(
    "keyword", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"]
)
def test_a_damaged_uid_gives_readable_results_in_one_study(tmp_path, keyword, content):
    with quiet():
        source = with_bytes(header(), keyword, "UI", content)
        sr, overlay = objects(source, names=("sr", "overlay"))
        assert sr.StudyInstanceUID == overlay.StudyInstanceUID != ""
        path = saved(sr, tmp_path / "sr.dcm")
    assert b"XR Bone age" in subprocess.check_output([program("dsrdump", "dcmtk"), path])


@pytest.mark.usefixtures("as_in_production")
@pytest.mark.parametrize("name", [b"^ ", b"= ", b"==", b"^^^^", b"\\ ", b"A\\", b"=A", b"\0\0"])
def test_a_name_of_empty_parts_gives_every_object(name):
    source = header()
    for keyword in ("PatientName", "ReferringPhysicianName"):
        with_bytes(source, keyword, "PN", name)
    assert [each.PatientID for each in objects(source)] == ["ID-4711"] * 3


def damaged(seed):
    """With bytes changed at random, or with elements of another VR and content."""
    chance = random.Random(seed)
    issuer = Dataset()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = "1.2.3", "ISO"
    source = hand(
        PIXELS,
        SpecificCharacterSet=chance.choice(["ISO_IR 192", "GB18030", "", "\\ISO 2022 IR 87"]),
        IssuerOfPatientIDQualifiersSequence=[issuer],
        InstitutionName="Clinic",
        ReferringPhysicianName="A^B",
        TimezoneOffsetFromUTC="+0100",
        AcquisitionTime="101500",
        PatientAge="010Y",
        PatientSize=1.4,
        Laterality="L",
    )
    content = bytearray(encoded(source))
    if seed % 2:
        for _ in range(12):
            content[chance.randrange(340, len(content))] = chance.randrange(256)
        return pydicom.dcmread(BytesIO(content))
    source = pydicom.dcmread(BytesIO(content))
    for tag in chance.sample(sorted(source.keys()), 12):
        vr = chance.choice(["PN", "LO", "US", "FD", "SQ", "OB", "UN", "DS", "IS", "AT", "ZZ", None])
        junk = chance.choice([chance.randbytes(8), b"\\\\", b"=^", b"\0\0", b"A\\", b"9" * 70_000])
        with_bytes(source, tag, vr, junk)
    return source


@pytest.mark.usefixtures("as_in_production")
def test_a_header_of_any_damage_gives_every_format():
    seeds, written = range(24), 0
    ours = Reference("2.25.1", "2.25.2", ComprehensiveSRStorage, "2.25.3")
    for seed in seeds:
        with quiet():
            try:
                source = damaged(seed)
            except MALFORMED:
                continue
            content = content_about(source, review=REVIEW if seed % 3 else None)
            taken_back = replace(content, withdrawal=Withdrawal("Wrong child", (ours,)))
            files = {
                name: PLAIN.write(name, taken_back if each.notice else content).content
                for name, each in FORMATS.items()
                if name != "png"
            }
            assert (
                impression(pydicom.dcmread(BytesIO(files["sr"]))) == content.assessment.impression
            )
            assert pydicom.dcmread(BytesIO(files["overlay"])).pixel_array.any()
        written += 1
    assert written > len(seeds) / 2
