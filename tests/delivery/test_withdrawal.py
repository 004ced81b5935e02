"""Holding reports back, and taking them back."""

from datetime import timedelta

import highdicom
import pytest
from support.images import changed, reread
from support.jobs import (
    NOWHERE,
    jobs,
    listed,
    mark,
    receive,
    review,
    sr_of,
    states,
    studied,
    tell,
    work_off,
)
from support.peers import rejection_note, statuses
from support.reports import assert_valid, identity

from boneage.delivery.outbox import Outbox
from boneage.errors import InputError
from boneage.service import peers
from boneage.settings import Settings
from boneage.store import deliveries, queries, resending, withdrawal
from boneage.store.retention import Retention


def test_the_pacs_gets_a_preliminary_report_and_the_ris_only_a_verified_one(store, pacs, ris):
    both = [str(pacs.address), ris.address]
    deliveries.announce_destinations(store, both, [], [ris.address])
    studied(store, "20260601", *both)
    tell(store, *both)
    (job,) = jobs(store)
    assert (job["state"], states(job), ris.received.qsize()) == (
        "preliminary",
        ["sent", "sent", "held"],
        0,
    )
    with pytest.raises(InputError, match="only verified"):
        resending.resend(store, [1], [ris.address])
    resending.resend(store, [1], [])
    Retention(store, timedelta(0)).step()
    review(store, 1)
    work_off(store)
    tell(store, *both)
    assert list(map(statuses, ris.received.queue)) == [("F", {"F"})]
    assert [each.SeriesDescription for each in pacs.received.queue][-2:] == [
        "Verified bone age report",
        "Verified bone age overlay",
    ]


def test_what_was_queued_before_a_destination_held_is_held_too(store):
    studied(store)
    Outbox(store, NOWHERE, None, timedelta(1), timedelta(1), holds=True).step()
    assert (jobs(store)[0]["state"], states(jobs(store)[0])) == ("held", ["held"] * 2)
    withdrawal.withdraw(store, 1, "wrong", "login")
    tell(store)
    assert (states(jobs(store)[0]), listed(store)) == (["cancelled"] * 2, [])


@pytest.mark.parametrize(
    ("written", "held"),
    [(True, [0, 1]), ("All", [0, 1]), (["pacs"], [0]), ("MLLP://ris:1", [1]), (False, [])],
    ids=str,
)
def test_a_site_names_what_holds_by_address_by_title_or_all(written, held):
    site = Settings(destinations=[NOWHERE, "mllp://ris:1"], hold_until_verified=written)
    peers.check_titles(site)
    assert site.holding_destinations == [site.destinations[each] for each in held]


def test_a_slip_in_what_holds_stops_the_node():
    with pytest.raises(InputError, match="mllp://rsi:1, which is no destination"):
        peers.check_titles(
            Settings(destinations="mllp://ris:1", hold_until_verified="mllp://rsi:1")
        )


@pytest.mark.parametrize("retention", [False, True], ids=["files kept", "files gone"])
def test_a_pacs_gets_a_valid_rejection_note_and_one_that_is_down_stays_listed(
    store, pacs, tmp_path, retention
):
    image = studied(
        store,
        "20260601",
        pacs.address,
        NOWHERE,
        SpecificCharacterSet="ISO_IR 100",
        PatientName="Åse",
    )
    tell(store, pacs.address)
    mark(store, "sent")
    if retention:
        Retention(store, timedelta(0)).step()
    withdrawal.withdraw(store, 1, "a parent's hand", "login")
    tell(store, pacs.address, NOWHERE)
    sr, overlay, note = pacs.received.queue
    assert_valid(note, tmp_path)
    content = highdicom.ko.KeyObjectSelectionDocument.from_dataset(note).content
    named = [each.referenced_sop_instance_uid for each in content.get_references()]
    assert (content[0].name.value, named) == ("113037", [sr.SOPInstanceUID, overlay.SOPInstanceUID])
    filing = (
        "PatientName",
        "PatientID",
        "IssuerOfPatientID",
        "StudyInstanceUID",
        "AccessionNumber",
    )
    assert [identity(note)[each] for each in filing] == [identity(image)[each] for each in filing]
    assert [each["destination"] for each in queries.withdrawn(store)] == [NOWHERE] * 2
    receive(store, note)
    assert len(jobs(store)) == 1


def test_a_pacs_is_told_of_a_misfiled_report_only_on_a_persons_word(store, pacs):
    image = studied(store, "20260601", pacs.address)
    tell(store, pacs.address)
    receive(store, changed(image, PatientID="OTHER"), pacs.address)
    work_off(store)
    tell(store, pacs.address)
    assert (listed(store), pacs.received.qsize()) == ([(1, "misfiled")], 4)
    for _ in range(2):
        withdrawal.withdraw(store, 1, "misfiled", "login")
        tell(store, pacs.address)
    assert [(each.Modality, each.PatientID) for each in pacs.received.queue][4:] == [
        ("KO", "ID-4711")
    ]
    assert (listed(store), jobs(store)[1]["state"]) == ([], "preliminary")


def test_a_rejection_note_withdraws_the_report_on_that_image_and_no_other(store, ris):
    image = studied(store, "20260601", ris.address, ReferringPhysicianName="")
    studied(store, "20260601", ris.address, StudyInstanceUID=image.StudyInstanceUID)
    tell(store, ris.address)
    receive(store, rejection_note(image, title="113039"))
    receive(store, rejection_note(image, title="113000"))
    receive(store, rejection_note(changed(reread(image), PatientID="FORMER")))
    assert [job["state"] for job in jobs(store)] == ["preliminary"] * 2
    receive(store, rejection_note(image))
    tell(store, ris.address)
    assert [job["state"] for job in jobs(store)] == ["withdrawn", "preliminary"]
    first, second, notice = (each["OBX.F4"] for each in ris.received.queue)
    assert first == notice != second


def test_a_note_on_our_replaced_report_leaves_the_standing_one(store):
    studied(store)
    review(store, 1)
    work_off(store)
    for job, standing in zip(jobs(store), ("verified", "withdrawn"), strict=True):
        receive(store, rejection_note(sr_of(job), title="113001"))
        assert jobs(store)[1]["state"] == standing
