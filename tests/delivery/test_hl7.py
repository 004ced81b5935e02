"""HL7 over MLLP, read by a library that shares no code with the one that writes it."""

import ssl
import subprocess
from dataclasses import replace

import hl7
import pytest
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st
from support.images import changed, hand, no_hand, reread
from support.jobs import NOWHERE, listed, mark, receive, review, studied, tell, work_off
from support.needs import program
from support.peers import Ris, observations, statuses

from boneage.delivery.registry import sender_for
from boneage.delivery.sender import Payload
from boneage.pipeline import assess_image
from boneage.reports.formats import PLAIN, Formats
from boneage.settings import Settings
from boneage.store import deliveries, resending, withdrawal

UTF_8 = {"SpecificCharacterSet": "ISO_IR 192"}


@pytest.fixture(scope="module")
def content(model):
    return assess_image(
        reread(hand(PatientSize=1.4, PatientName="Dvořák^Jan^K^Mr^Jr", **UTF_8)), model
    )


def test_the_message_is_valid_and_has_each_figure_once_under_its_code(content):
    site = Settings(hl7_receiving_application="DICTATION", hl7_sending_facility="A&E")
    written = Formats.of(site).write("hl7", content).content.decode()
    assert parse_message(written).validate()
    message, result = hl7.parse(written), content.assessment
    assert [message[f"MSH.F{n}"] for n in (3, 4, 5, 9, 12, 18)] == [
        "BONEAGE",
        "A&E",
        "DICTATION",
        "ORU",
        "2.5.1",
        "UNICODE UTF-8",
    ]
    assert (
        str(message.segment("PID")) == "PID|1||ID-4711^^^CLINIC^MR||Dvořák^Jan^K^Jr^Mr||20160314|M"
    )
    assert (message["OBR.F18"], message["OBR.F7"], statuses(message)) == (
        "ACC-1",
        "20260601",
        ("P", {"P"}),
    )
    found = observations(message)
    assert len(found) == len(message.segments("OBX"))
    assert str(found["113014"](5)) == content.source.StudyInstanceUID
    numbers = {code: float(str(each(5))) for code, each in found.items() if str(each(2)) == "NM"}
    assert (numbers["85151-9"], numbers["121416"]) == (result.bone_age_months, result.z_score)
    assert numbers["ADULTHEIGHT"] == result.predicted_adult_height_cm
    assert (str(found["85151-9"](6)(1)(1)), str(found["85151-9"](8))) == ("mo", "N")
    text = "\n".join(message.unescape(str(line)) for line in found["18748-4"](5))
    assert text.split()[: len(result.impression.split())] == result.impression.split()


def test_a_rejection_has_its_reason_and_no_number(model):
    written = PLAIN.write("hl7", assess_image(reread(hand(no_hand())), model)).content
    found = observations(hl7.parse(written.decode()))
    assert list(found) == ["113014", "18748-4"]
    assert "not assessed" in str(found["18748-4"](5))


AWKWARD = st.text("|~&FSET.br\"'<é王\r\n\x0b\x1c", min_size=1, max_size=8).map(
    lambda text: f"a{text}z"
)


@given(family=AWKWARD, number=AWKWARD, words=AWKWARD)
def test_whatever_a_header_holds_stays_text_in_its_own_field(content, family, number, words):
    header = reread(hand(no_hand()[:2, :2], PatientName=family, PatientID=f"{number}^", **UTF_8))
    result = replace(content.assessment, bone_age_months=None, impression=f"\\F\\ {words!r}\\")
    written = PLAIN.write("hl7", replace(content, header=header, assessment=result)).content
    message = hl7.parse(written.decode())
    assert [str(each[0]) for each in message] == ["MSH", "PID", "PV1", "OBR", "TQ1", "OBX", "OBX"]
    plain = str.maketrans("\r\n\x0b\x1c", "    ")
    assert message["PID.F5"] == family.translate(plain)
    assert message["PID.F3.R1.C1"] == f"{number}^".translate(plain)
    assert message["OBX2.F5.R1"] == result.impression


def another_message(message):
    answer = message.create_ack()
    answer["MSA.F2"] = "ANOTHER"
    return answer


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        *((lambda message, code=code: message.create_ack(code), "sent") for code in ("AA", "CA")),
        *(
            (lambda message, code=code: message.create_ack(code), "refused")
            for code in ("AE", "CR")
        ),
        *((lambda message, code=code: message.create_ack(code), "later") for code in ("AR", "CE")),
        (another_message, "later"),
        (lambda message: message, "later"),
        (lambda message: None, "later"),
    ],
)
def test_only_a_positive_acknowledgement_of_that_message_counts(
    content, ris, tmp_path, answer, verdict
):
    (tmp_path / "message").write_bytes(PLAIN.write("hl7", content).content)
    ris.answer = answer
    (receipt,) = sender_for(Settings(), ris.address).send([Payload(tmp_path / "message", "")])
    assert receipt.verdict == verdict


def test_mllps_checks_the_receivers_certificate(content, tmp_path):
    pem = tmp_path / "ris.pem"
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        pem,
        "-out",
        pem,
    ]
    names = ["-subj", "/CN=ris", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl", "openssl"), "req", "-x509", *key, *names],
        capture_output=True,
        check=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    (tmp_path / "message").write_bytes(PLAIN.write("hl7", content).content)
    with Ris(tls) as ris:
        senders = [
            sender_for(each, ris.address) for each in (Settings(), Settings(tls_authorities=pem))
        ]
        receipts = [next(each.send([Payload(tmp_path / "message", "")])) for each in senders]
    assert [(each.verdict, each.cause) for each in receipts] == [
        ("later", "no connection: TLS failed"),
        ("sent", None),
    ]
    assert ris.received.qsize() == 1


def test_the_statuses_follow_the_report(store, ris):
    studied(store, "20260601", ris.address)
    for number in (1, 2):
        tell(store, ris.address)
        review(store, number, 100 + number)
        work_off(store)
    tell(store, ris.address)
    withdrawal.withdraw(store, 3, "the wrong hand", "login")
    assert listed(store) == [(3, "withdrawn")]
    tell(store, ris.address)
    messages = list(ris.received.queue)
    assert list(map(statuses, messages)) == [("P", {"P"}), ("F", {"F"}), ("C", {"C"}), ("C", {"W"})]
    assert [str(observations(each)["85151-9"](5)) for each in messages[1:]] == ["101", "102", ""]
    assert str(messages[1].segment("OBR")(32)) == "&A&B"
    assert "the wrong hand" in str(observations(messages[-1])["18748-4"](5))
    assert (listed(store), len({each["MSH.F10"] for each in messages})) == ([], 4)


@pytest.mark.parametrize(
    ("detail", "heard"),
    [
        ({"PatientBirthDate": "20170101"}, [("ID-4711", "ACC-1", "P")]),
        ({"AccessionNumber": "ACC-2"}, [("ID-4711", "ACC-1", "W"), ("ID-4711", "ACC-2", "P")]),
        ({"PatientID": "OTHER"}, [("ID-4711", "ACC-1", "W"), ("OTHER", "ACC-1", "P")]),
        ({"PatientBirthDate": "19800202"}, [("ID-4711", "ACC-1", "W")]),
    ],
    ids=str,
)
def test_a_corrected_header_withdraws_what_no_new_message_replaces(store, ris, detail, heard):
    image = studied(store, "20260601", ris.address)
    tell(store, ris.address)
    ris.received.get()
    receive(store, changed(image, **detail), ris.address)
    tell(store, ris.address)
    work_off(store)
    tell(store, ris.address)
    assert [
        (each["PID.F3"], each["OBR.F18"], each["OBX.F11"]) for each in ris.received.queue
    ] == heard
    assert listed(store) == []


def test_a_report_from_before_the_ris_can_be_sent_there(store, ris):
    studied(store)
    deliveries.announce_destinations(store, [NOWHERE, ris.address], [])
    assert resending.resend(store, [1], [ris.address]) == 1
    work_off(store)
    tell(store, ris.address)
    assert list(map(statuses, ris.received.queue)) == [("P", {"P"})]


def test_a_review_leaves_the_notice_for_a_former_accession_number(store, ris):
    image = studied(store, "20260601", ris.address)
    tell(store, ris.address)
    receive(store, changed(image, AccessionNumber="ACC-2"), ris.address)
    work_off(store)
    tell(store)
    review(store, 2)
    work_off(store)
    tell(store, ris.address)
    heard = [(each["OBR.F18"], each["OBX.F11"]) for each in ris.received.queue]
    assert heard == [("ACC-1", "P"), ("ACC-1", "W"), ("ACC-2", "F")]


def test_every_message_keeps_an_issuer_that_a_later_route_added(store, ris):
    image = studied(store, IssuerOfPatientID=...)
    receive(store, changed(image, IssuerOfPatientID="HOSP"), ris.address)
    work_off(store)
    tell(store, ris.address)
    number = review(store, 1)
    work_off(store)
    tell(store, ris.address)
    withdrawal.withdraw(store, number, "wrong", "login")
    tell(store, ris.address)
    assert [(each["PID.F3.R1.C4"], each["OBX.F11"]) for each in ris.received.queue] == [
        ("HOSP", each) for each in "PFW"
    ]


def test_a_final_report_stays_listed_until_more_than_a_preliminary_one_has_followed(store, ris):
    image = studied(store, "20260601", ris.address)
    review(store, 1)
    work_off(store)
    tell(store, ris.address)
    receive(store, changed(image, PatientName="RIGHT^NAME"), ris.address)
    work_off(store)
    tell(store, ris.address)
    assert listed(store) == [(2, "corrected")]
    review(store, 3)
    work_off(store)
    tell(store, ris.address)
    assert ([each["OBX.F11"] for each in ris.received.queue], listed(store)) == (list("FPC"), [])


def test_a_withdrawal_follows_a_ris_that_has_moved(store, ris):
    studied(store, "20260601", former := "mllp://127.0.0.1:1")
    mark(store, "sent")
    deliveries.announce_destinations(store, [ris.address], [])
    resending.redirect(store, former, ris.address)
    withdrawal.withdraw(store, 1, "wrong", "login")
    tell(store, ris.address)
    assert ([each["OBX.F11"] for each in ris.received.queue], listed(store)) == (["W"], [])
