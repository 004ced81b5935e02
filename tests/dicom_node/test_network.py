import os
import re
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from support.images import hand, hand_pixels, saved
from support.needs import ROOT, program
from support.servers import eventually, free_port

from boneage.delivery.sender import Payload, Sender
from boneage.dicom_node import protocol
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.query import Inbox
from boneage.dicom_node.receiver import Listening, NoRoomError, Receiver
from boneage.errors import InputError
from boneage.settings.address import Destination

LISTENING = Listening("127.0.0.1", 0, "BONEAGE", (), 64, 2**24, 2**20, 10, None)
CR, SC, SR = (
    uid.ComputedRadiographyImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.ComprehensiveSRStorage,
)


@contextmanager
def receiver(keep=None, **changes):
    kept = []
    keep = keep or (lambda *got: kept.append(got))
    with tempfile.TemporaryDirectory() as folder:
        listening = replace(LISTENING, spool=Path(folder), **changes)
        started = Receiver(listening, lambda file, *titles: keep(file.read_bytes(), *titles))
        try:
            yield started, kept
        finally:
            started._entity.shutdown()


def call(node, syntaxes=uid.ExplicitVRLittleEndian, calling="PACS", called="BONEAGE"):
    entity = AE(calling)
    entity.add_requested_context(CR, syntaxes)
    return entity.associate("127.0.0.1", node.port, ae_title=called)


def test_dcmtk_can_echo_and_its_bytes_are_kept_as_they_came(tmp_path):
    image = hand()
    with receiver() as (node, kept):
        to = ["-aec", "BONEAGE", "127.0.0.1", str(node.port)]
        subprocess.run([program("echoscu", "dcmtk"), *to], check=True)
        file = saved(image, tmp_path / "hand.dcm")
        subprocess.run([program("storescu", "dcmtk"), "-aet", "XRAY", *to, file], check=True)
    ((content, caller, _),) = kept
    assert (caller, pydicom.dcmread(BytesIO(content)).PixelData) == ("XRAY", image.PixelData)


def test_lossless_wins_and_twelve_bit_jpeg_is_not_offered(caplog):
    with receiver() as (node, _):
        link = call(node, [uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEGLosslessSV1])
        assert link.accepted_contexts[0].transfer_syntax == [uid.JPEGLosslessSV1]
        assert link.acceptor.maximum_length == 2**20
        (theirs,) = node._entity.active_associations
        assert theirs.dul.socket.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        link.release()
        assert not call(node, uid.JPEGExtended12Bit).is_established
        eventually(lambda: "only in 'JPEG Extended" in caplog.text)


def test_each_offered_syntax_has_a_decoder():
    assert [
        s for s in protocol.IMAGE_SYNTAXES if not pydicom.pixels.get_decoder(s).is_available
    ] == []


def test_only_allowed_callers_that_ask_for_us_are_accepted():
    with receiver(allowed_callers=["PACS"], other_titles=["TRIAL"]) as (node, kept):
        assert call(node, calling="OTHER").is_rejected
        assert call(node, called="ARCHIVE").is_rejected
        assert call(node, called="TRIAL").send_c_store(hand(hand_pixels(16))).Status == 0
    assert kept[0][1:] == ("PACS", "TRIAL")


@pytest.mark.parametrize("length", [2**31, 1000], ids=["huge", "stalled"])
def test_a_pdu_that_is_huge_or_never_ends_does_not_hold_its_connection(length):
    with (
        receiver(timeout_seconds=1) as (node, _),
        socket.create_connection(("127.0.0.1", node.port), 20) as link,
    ):
        link.sendall(b"\x01\0" + length.to_bytes(4, "big") + b"abc")
        with suppress(ConnectionResetError):
            assert link.recv(99)[:1] in (b"", b"\x07")
        eventually(lambda: node.associations == 0)


def test_closing_lets_an_open_association_finish():
    with receiver() as (node, kept), ThreadPoolExecutor() as pool:
        link = call(node)
        pool.submit(node.close)
        eventually(lambda: node._server.socket.fileno() < 0)
        assert link.send_c_store(hand(hand_pixels(16))).Status == 0
        link.release()
    assert len(kept) == 1


def test_the_conformance_statement_is_what_the_node_negotiates():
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

    with receiver() as (node, _):
        offers = [(each, uid.ImplicitVRLittleEndian) for each in {*every_class, *scp}]
        assert {
            each for part in (offers[:100], offers[100:]) for each, _ in accepted(node, part)
        } == set(scp)
        for sop_class, all_syntaxes in scp.items():
            taken = accepted(node, [(sop_class, each) for each in uid.AllTransferSyntaxes])
            assert {syntax for _, syntax in taken} == set(order if all_syntaxes else order[:2])
        preferred = accepted(node, [(CR, order[start:][::-1]) for start in range(len(order))])
    assert [syntax for _, syntax in preferred] == order


def test_associations_are_limited_counted_and_freed_when_idle():
    with receiver(max_associations=12, timeout_seconds=3) as (node, _):
        assert all(link.is_established for link in [call(node) for _ in range(12)])
        assert node.associations == 12
        assert call(node).is_rejected
        eventually(lambda: node.associations == 0)
        assert call(node).is_established


@pytest.mark.parametrize(
    ("fault", "status"),
    [(InputError("bad"), 0xC000), (NoRoomError("full"), 0xA700), (KeyError("SECRET"), 0xA700)],
)
def test_success_is_never_answered_for_what_was_not_kept(fault, status, caplog):
    def keep(*_):
        raise fault

    with receiver(keep) as (node, _):
        answer = call(node).send_c_store(hand(hand_pixels(8)))
    assert answer.Status == status
    assert "SECRET" not in answer.ErrorComment + caplog.text


def test_an_oversized_object_is_refused_and_the_next_is_taken():
    with receiver(max_object_bytes=2**20) as (node, kept):
        link = call(node)
        assert link.send_c_store(hand(hand_pixels(1))).Status == 0xA700
        assert link.send_c_store(hand(hand_pixels(8))).Status == 0
    assert len(kept) == 1


@contextmanager
def scripted_pacs(answer, classes=(SR, SC), syntax=uid.ExplicitVRLittleEndian, callers=()):
    entity, events = AE("PACS"), []
    entity.require_calling_aet = list(callers)
    for sop_class in classes:
        entity.add_supported_context(sop_class, syntax)
    handlers = [(evt.EVT_C_STORE, answer), (evt.EVT_RELEASED, events.append)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        yield Sender(Peer("BONEAGE", Destination("PACS", *server.server_address), 1)), events
    finally:
        entity.shutdown()


def payloads(folder, name="A^B"):
    header = {"PatientName": name, "SpecificCharacterSet": "ISO_IR 192"}
    images = [hand(hand_pixels(16), SOPClassUID=each, **header) for each in (SR, SC)]
    return [Payload(saved(each, folder / each.SOPInstanceUID), each.SOPClassUID) for each in images]


def verdicts(sender, folder):
    return [receipt.verdict for receipt in sender.send(payloads(folder))]


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(0, "sent"), (0xB000, "sent"), (0xA700, "later"), (0xA900, "refused"), (0xC000, "refused")],
)
def test_statuses_are_sorted_and_one_association_is_released(tmp_path, status, verdict):
    with scripted_pacs(lambda _: status, syntax=uid.ImplicitVRLittleEndian) as (sender, released):
        assert verdicts(sender, tmp_path) == [verdict] * 2
        assert len(eventually(lambda: released)) == 1


def test_a_refused_sr_does_not_hold_back_the_overlay(tmp_path):
    with scripted_pacs(lambda _: 0, classes=[SC]) as (sender, _):
        assert verdicts(sender, tmp_path) == ["refused", "sent"]
    with scripted_pacs(lambda _: 0, classes=[CR]) as (sender, _):
        assert verdicts(sender, tmp_path) == ["refused", "refused"]


def test_a_pacs_that_does_not_know_us_waits_for_an_operator(tmp_path):
    with scripted_pacs(lambda _: 0, callers=["OTHER"]) as (sender, _):
        receipt, _ = sender.send(payloads(tmp_path))
    assert receipt.verdict == "refused"
    assert "Calling AE title" in receipt.cause


@pytest.mark.parametrize("answer", [lambda event: event.assoc.abort(), lambda _: time.sleep(2)])
def test_no_answer_is_worth_another_try(tmp_path, answer):
    with scripted_pacs(answer) as (sender, _):
        assert verdicts(sender, tmp_path) == ["later", "later"]


def test_a_dead_or_silent_pacs_does_not_hang_the_sender(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            sender = Sender(Peer("BONEAGE", Destination("PACS", "127.0.0.1", port), 0.5))
            assert verdicts(sender, tmp_path) == ["later", "later"]


@pytest.mark.parametrize(
    ("name", "asked", "used"),
    [
        ("Müller^Zoë", "ISO_IR 100", "ISO_IR 100"),
        ("Yamada=山田", "\\ISO 2022 IR 87", ["", "ISO 2022 IR 87"]),
        ("Yamada=山田", "ISO_IR 100", "ISO_IR 192"),
        ("Müller^Zoë", "ISO_IR 6", "ISO_IR 192"),
    ],
)
def test_a_destinations_character_set_is_used_if_it_holds_the_name(tmp_path, name, asked, used):
    got = []
    with scripted_pacs(lambda event: got.append(event.dataset) or 0) as (sender, _):
        list(replace(sender, character_set=asked).send(payloads(tmp_path, name)))
    assert [(each.SpecificCharacterSet, str(each.PatientName)) for each in got] == [
        (used, name)
    ] * 2


def test_the_port_for_c_move_refuses_a_live_study_so_that_the_pacs_keeps_it():
    inbox, asked, live = Inbox(), hand(hand_pixels(16)), hand(hand_pixels(16))
    inbox.wanted = asked.SOPInstanceUID
    with receiver(lambda content, *_: inbox.keep(content)) as (node, _):
        link = call(node)
        assert [link.send_c_store(each).Status for each in (asked, live)] == [0, 0xA700]
    assert asked.SOPInstanceUID.encode() in inbox.content


def test_an_object_is_private_on_disk_and_a_broken_off_one_leaves_nothing(tmp_path):
    (stale := tmp_path / "left by a crash").touch()
    os.utime(stale, (0, 0))
    modes, listening = [], replace(LISTENING, spool=tmp_path, max_pdu_bytes=4096)
    with closing(Receiver(listening, lambda file, *_: modes.append(file.stat().st_mode))) as node:
        link = call(node)
        assert link.send_c_store(hand(hand_pixels(8))).Status == 0
        assert (modes, list(tmp_path.iterdir())) == ([0o100600], [])
        send, sent = link.dul.socket.send, []

        def break_off(data):
            sent.append(send(data))
            if len(sent) == 5:
                eventually(lambda: list(tmp_path.iterdir()))
                link.dul.socket.close()

        link.dul.socket.send = break_off
        assert "Status" not in link.send_c_store(hand(hand_pixels(8)))
        eventually(lambda: not any(tmp_path.iterdir()), 10)
