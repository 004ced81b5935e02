import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.images import hand, hand_pixels, saved

from boneage.delivery.dicomweb import DicomWebSender
from boneage.delivery.sender import Payload
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.tls import Tls
from boneage.dicom_node.web import WebPeer
from boneage.settings.address import WebService


@contextmanager
def always(status, answer, asked=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if asked is not None:
                asked.append((self.path, self.headers, body))
            self.send_response(status)
            self.send_header("Content-Type", "application/dicom+json; charset=utf-8")
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        def do_POST(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield WebPeer(WebService(f"http://127.0.0.1:{server.server_port}"), 5, Tls())
        finally:
            server.shutdown()


def studies(count):
    return [{"0020000D": {"vr": "UI", "Value": [f"2.25.{number}"]}} for number in range(count)]


def test_a_server_that_cannot_page_gives_all_of_a_short_list_and_none_of_a_long_one():
    asked = []
    for count in (3, 130):
        with always(200, studies(count), asked) as peer:
            assert len(peer.find("STUDY", {})) == count
    assert "limit=100" in asked[0][0]
    for count in (100, 500):
        with always(200, studies(count)) as peer, pytest.raises(PeerError, match="repeats"):
            peer.find("STUDY", {})


def listing(sequence, reason=None):
    item = {"00081155": {"vr": "UI", "Value": ["2.25.7"]}}
    if reason:
        item["00081197"] = {"vr": "US", "Value": [reason]}
    return {sequence: {"vr": "SQ", "Value": [item]}}


STORED, FAILED = "00081199", "00081198"


@pytest.mark.parametrize(
    ("status", "answer", "verdict"),
    [
        (200, listing(STORED), "sent"),
        (202, [listing(STORED)], "sent"),
        (409, listing(FAILED, 0xA700), "later"),
        (202, listing(FAILED, 0x0110), "later"),
        (409, listing(FAILED, 0x0122), "refused"),
        (409, listing(FAILED), "refused"),
        (429, {}, "later"),
        (503, b"<html>", "later"),
        *(
            (200, each, "refused")
            for each in ({}, [], 7, None, b"", b"<html>", b"\xff", b"[" * 9999)
        ),
        *((200, {STORED: each}, "refused") for each in (1, {}, {"vr": "US", "Value": [1]})),
        (200, {STORED: {"vr": "SQ", "Value": [1, "a"]}}, "refused"),
        (200, {STORED: {"vr": "??", "InlineBinary": "AA=="}}, "refused"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_only_an_answer_that_lists_the_object_counts_as_stored(tmp_path, status, answer, verdict):
    file, asked = saved(hand(hand_pixels(16), SOPInstanceUID="2.25.7"), tmp_path / "a.dcm"), []
    with always(status, answer, asked) as peer:
        assert [each.verdict for each in DicomWebSender(peer).send([Payload(file, "")])] == [
            verdict
        ]
    ((path, headers, body),) = asked
    assert (path, headers["Accept"]) == ("/studies", "application/dicom+json")
    assert file.read_bytes() in body
