import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.images import hand, hand_pixels, saved

from boneage.delivery.sender import Payload
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.tls import Tls
from boneage.dicom_node.web import WebPeer
from boneage.settings.address import WebService


@contextmanager
def always(status, answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.send_header("Content-Type", "application/dicom+json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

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
    with always(200, studies(3)) as peer:
        assert len(peer.find("STUDY", {})) == 3
    with always(200, studies(500)) as peer, pytest.raises(PeerError, match="repeats"):
        peer.find("STUDY", {})


@pytest.mark.parametrize(
    ("status", "verdict"), [(200, "refused"), (409, "refused"), (429, "later"), (503, "later")]
)
def test_only_an_answer_that_lists_the_object_counts_as_stored(tmp_path, status, verdict):
    payload = Payload(saved(hand(hand_pixels(16)), tmp_path / "a.dcm"), "")
    with always(status, {}) as peer:
        assert [each.verdict for each in peer.send([payload])] == [verdict]
