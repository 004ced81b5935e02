"""Independent implementations of HL7, FHIR, OpenID Connect and rejection notes."""

import asyncio
import queue
import threading
from contextlib import contextmanager

import highdicom
import pytest
from hl7.mllp import start_hl7_server
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian

from boneage.reports.identity import new_uid
from support.needs import ROOT, program
from support.servers import eventually, is_open, running


@contextmanager
def node_js(script, folder, port, *arguments):
    peers = ROOT / "tests" / "peers"
    if not (peers / "node_modules").exists():
        pytest.skip("needs its peers: npm install --prefix tests/peers")
    with running(
        [program("node", "nodejs"), peers / script, port, *arguments], folder / f"{script}.log"
    ):
        eventually(lambda: is_open(port))
        yield f"http://127.0.0.1:{port}"


class Ris:
    """python-hl7's MLLP server. `answer` makes its acknowledgement, or None for silence."""

    def __init__(self, tls=None):
        self.received, self._tls = queue.Queue(), tls
        self.answer = lambda message: message.create_ack()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        starting = start_hl7_server(self._serve, "127.0.0.1", 0, encoding="utf-8", ssl=self._tls)
        self._server = self._loop.run_until_complete(starting)
        port = self._server.sockets[0].getsockname()[1]
        self.address = f"mllp{'s' if self._tls else ''}://127.0.0.1:{port}"
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _serve(self, reader, writer):
        try:
            message = await reader.readmessage()
            self.received.put(message)
            if answer := self.answer(message):
                writer.writemessage(answer)
                await writer.drain()
        except asyncio.IncompleteReadError:
            pass
        finally:
            writer.close()


def observations(message):
    """Each OBX by its code."""
    return {str(each(3)(1)(1)): each for each in message.segments("OBX")}


def statuses(message):
    return str(message.segment("OBR")(25)), {str(each(11)) for each in message.segments("OBX")}


def rejection_note(*objects, title="113038"):
    """As another system writes one."""
    selection = highdicom.ko.KeyObjectSelection(Code(title, "DCM", "Rejected"), objects)
    note = highdicom.ko.KeyObjectSelectionDocument(
        objects, selection, new_uid(), 1, new_uid(), 1, "PACS"
    )
    note.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return note
