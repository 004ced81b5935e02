import logging
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from io import BytesIO

import pydicom
import pytest
from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, build_role
from pynetdicom.acse import ACSE
from support.images import hand, hand_pixels, saved
from support.needs import ROOT, program
from support.receiver import CR, LISTENING, call, receiver
from support.servers import eventually, is_open

from boneage.dicom_node.commitment import COMMITMENT_CLASS, Commitment
from boneage.dicom_node.peer import Peer, PeerError
from boneage.dicom_node.query import FIND, Inbox
from boneage.dicom_node.receiver import NoRoomError, Receiver
from boneage.errors import InputError
from boneage.settings.address import Destination

PRIVATE, RETIRED = "1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.6"


@pytest.mark.servers
def test_dcmtk_can_echo_and_its_bytes_are_kept_as_they_came(tmp_path):
    image = hand()
    with receiver(tmp_path) as (node, kept):
        to = ["-aec", "BONEAGE", "127.0.0.1", str(node.port)]
        subprocess.run([program("echoscu", "dcmtk"), *to], check=True)
        file = saved(image, tmp_path / "hand.dcm")
        subprocess.run([program("storescu", "dcmtk"), "-aet", "XRAY", *to, file], check=True)
    ((content, caller, _),) = kept
    assert (caller, pydicom.dcmread(BytesIO(content)).PixelData) == ("XRAY", image.PixelData)


@pytest.mark.servers
def test_dcmtk_goes_on_to_the_hand_past_classes_that_are_dropped(tmp_path, caplog):
    caplog.set_level(logging.INFO, "boneage")
    classes = (uid.XRayRadiationDoseSRStorage, uid.CTImageStorage, PRIVATE, RETIRED)
    images = [*(hand(hand_pixels(1), SOPClassUID=each) for each in classes), hand(hand_pixels(8))]
    files = [saved(each, tmp_path / f"{number}.dcm") for number, each in enumerate(images)]
    with receiver(tmp_path, max_object_bytes=2**20) as (node, kept):
        to = ["-R", "-aec", "BONEAGE", "127.0.0.1", str(node.port)]
        subprocess.run([program("storescu", "dcmtk"), *to, *files[:2], files[-1]], check=True)
        link = call(node, classes=[*classes, uid.HangingProtocolStorage, FIND])
        assert [link.send_c_store(each).Status for each in images[2:4]] == [0, 0]
        assert [each.abstract_syntax for each in link.rejected_contexts] == [FIND]
    assert [pydicom.dcmread(BytesIO(content)).SOPClassUID for content, *_ in kept] == [CR]
    assert caplog.text.count("dropped an object") == 4
    assert "X-Ray Radiation Dose SR" in caplog.text


def test_a_deflated_image_is_kept_as_it_came(tmp_path):
    image = hand(hand_pixels(8))
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    with receiver(tmp_path) as (node, kept):
        assert call(node, uid.DeflatedExplicitVRLittleEndian).send_c_store(image).Status == 0
    assert len(kept[0][0]) < len(image.PixelData)
    assert pydicom.dcmread(BytesIO(kept[0][0])).PixelData == image.PixelData


def test_lossless_wins_and_a_syntax_that_is_refused_is_logged(tmp_path, caplog):
    with receiver(tmp_path) as (node, _):
        link = call(node, [uid.JPEGExtended12Bit, uid.HTJ2K, uid.JPEGLosslessSV1])
        assert link.accepted_contexts[0].transfer_syntax == [uid.JPEGLosslessSV1]
        assert link.acceptor.maximum_length == 2**20
        link.release()
        assert not call(node, uid.MPEG2MPML).is_established
        eventually(lambda: "only in 'MPEG2" in caplog.text)


def test_a_commitment_that_fails_for_good_is_told_from_one_that_is_lost(tmp_path):
    def item(instance, reason=None):
        made = Dataset()
        made.ReferencedSOPInstanceUID = instance
        if reason:
            made.FailureReason = reason
        return made

    report, answers, entity = Dataset(), [], AE("PACS")
    report.TransactionUID, report.ReferencedSOPSequence = "2.25.9", [item("2.25.1")]
    reasons = {"2.25.2": 0x0112, "2.25.3": 0x0122, "2.25.4": 0x0119, "2.25.5": None}
    report.FailedSOPSequence = [item(*each) for each in reasons.items()]
    entity.add_requested_context(COMMITMENT_CLASS)
    node = Receiver(replace(LISTENING, spool=tmp_path), print, answers.append)
    with closing(node):
        role = build_role(COMMITMENT_CLASS, scp_role=True)
        link = entity.associate("127.0.0.1", node.port, ae_title="BONEAGE", ext_neg=[role])
        link.send_n_event_report(report, 2, COMMITMENT_CLASS, f"{COMMITMENT_CLASS}.1")
        link.release()
    assert answers == [Commitment("2.25.9", {"2.25.1"}, {"2.25.2", "2.25.5"}, {"2.25.3", "2.25.4"})]


def test_only_allowed_callers_that_ask_for_us_are_accepted(tmp_path):
    with receiver(tmp_path, allowed_callers=["PACS"], other_titles=["TRIAL"]) as (node, kept):
        assert_rejected(node, calling="OTHER")
        assert_rejected(node, called="ARCHIVE")
        assert call(node, called="TRIAL").send_c_store(hand(hand_pixels(16))).Status == 0
    assert kept[0][1:] == ("PACS", "TRIAL")


def is_closed(port):
    try:
        return not is_open(port)
    except ConnectionError:
        return True


def test_closing_lets_an_open_association_finish(tmp_path):
    with receiver(tmp_path) as (node, kept), ThreadPoolExecutor() as pool:
        link = call(node)
        pool.submit(node.close)
        eventually(lambda: is_closed(node.port))
        assert link.send_c_store(hand(hand_pixels(16))).Status == 0
        link.release()
    assert len(kept) == 1


def test_the_conformance_statement_is_what_the_node_negotiates(tmp_path):
    manual = (ROOT / "docs" / "dicom.md").read_text()
    classes, syntaxes = (
        re.findall(r"\| (1\.2\.840[\d.]+) \|(.*)", manual.split(title)[1].split("\n#")[0])
        for title in ("### SOP classes", "### Transfer syntaxes")
    )
    scp = {sop_class: "All" in row for sop_class, row in classes if "SCP" in row}
    order = [syntax for syntax, _ in syntaxes]
    every_class = [each.abstract_syntax for each in AllStoragePresentationContexts]

    def accepted(node, offers):
        entity = AE("PACS")
        for offer in offers:
            entity.add_requested_context(*offer)
        link = entity.associate("127.0.0.1", node.port, ae_title="BONEAGE")
        link.release()
        return [(each.abstract_syntax, *each.transfer_syntax) for each in link.accepted_contexts]

    with receiver(tmp_path) as (node, _):
        offers = [(each, uid.ImplicitVRLittleEndian) for each in {*every_class, *scp}]
        parts = (offers[:100], offers[100:])
        assert {each for part in parts for each, _ in accepted(node, part)} == {*every_class, *scp}
        for sop_class, all_syntaxes in scp.items():
            taken = accepted(node, [(sop_class, each) for each in uid.AllTransferSyntaxes])
            assert {syntax for _, syntax in taken} == set(order if all_syntaxes else order[:2])
        preferred = accepted(node, [(CR, order[start:][::-1]) for start in range(len(order))])
    assert [syntax for _, syntax in preferred] == order


def assert_rejected(node, calling="PACS", called="BONEAGE"):
    peer = Peer(calling, Destination(called, "127.0.0.1", node.port), 10)
    with pytest.raises(PeerError, match="association rejected"), peer.link([CR]):
        pass


def test_a_rejection_is_known_though_the_peer_has_hung_up_before_we_look(tmp_path, monkeypatch):
    send = ACSE.send_request
    monkeypatch.setattr(ACSE, "send_request", lambda self: (send(self), time.sleep(0.5)))
    with receiver(tmp_path) as (node, _):
        assert_rejected(node, called="ARCHIVE")


def test_associations_are_limited_counted_and_freed_when_idle(tmp_path):
    with receiver(tmp_path, max_associations=12, timeout_seconds=5) as (node, _):
        assert all(link.is_established for link in [call(node) for _ in range(12)])
        assert node.associations == 12
        assert_rejected(node)
        eventually(lambda: node.associations == 0)
        assert call(node).is_established


@pytest.mark.parametrize(
    ("fault", "status"),
    [(InputError("bad"), 0xC000), (NoRoomError("full"), 0xA700), (KeyError("SECRET"), 0xA700)],
)
def test_success_is_never_answered_for_what_was_not_kept(tmp_path, fault, status, caplog):
    def keep(*_):
        raise fault

    with receiver(tmp_path, keep) as (node, _):
        answer = call(node).send_c_store(hand(hand_pixels(8)))
    assert answer.Status == status
    assert "SECRET" not in answer.ErrorComment + caplog.text


def test_the_port_for_c_move_refuses_a_live_study_so_that_the_pacs_keeps_it(tmp_path):
    inbox, asked, live = Inbox(), hand(hand_pixels(16)), hand(hand_pixels(16))
    inbox.wanted = asked.SOPInstanceUID
    with receiver(tmp_path, lambda content, *_: inbox.keep(content)) as (node, _):
        link = call(node)
        assert [link.send_c_store(each).Status for each in (asked, live)] == [0, 0xA700]
    assert asked.SOPInstanceUID.encode() in inbox.content
