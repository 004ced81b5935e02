import socket
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from pydicom import uid
from pynetdicom import AE, evt
from support.images import hand, hand_pixels, saved
from support.servers import eventually, free_port

from boneage.delivery.dimse import DimseSender
from boneage.delivery.sender import Payload
from boneage.dicom_node.peer import Peer
from boneage.settings.address import Destination

CR = uid.ComputedRadiographyImageStorage
SC = uid.SecondaryCaptureImageStorage
SR = uid.ComprehensiveSRStorage


@contextmanager
def scripted_pacs(answer, classes=(SR, SC), syntax=uid.ExplicitVRLittleEndian, callers=()):
    entity, events = AE("PACS"), []
    entity.require_calling_aet = list(callers)
    for sop_class in classes:
        entity.add_supported_context(sop_class, syntax)
    handlers = [(evt.EVT_C_STORE, answer), (evt.EVT_RELEASED, events.append)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        yield DimseSender(Peer("BONEAGE", Destination("PACS", *server.server_address), 1)), events
    finally:
        entity.shutdown()


def payloads(folder, name="A^B", character_set="ISO_IR 192"):
    header = {"PatientName": name, "SpecificCharacterSet": character_set}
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
            sender = DimseSender(Peer("BONEAGE", Destination("PACS", "127.0.0.1", port), 0.5))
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


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("asked", [None, "ISO_IR 100", "ISO_IR 192", "GB18030"])
def test_a_name_without_a_character_set_leaves_with_its_bytes(tmp_path, asked, syntax):
    name, got = "测试^儿童".encode("gbk"), []

    def store(event):
        got.append(event)
        return 0

    with scripted_pacs(store, syntax=syntax) as (sender, _):
        list(replace(sender, character_set=asked).send(payloads(tmp_path, name, ...)))
    assert [name in each.encoded_dataset() for each in got] == [True, True]
    assert "SpecificCharacterSet" not in got[0].dataset
