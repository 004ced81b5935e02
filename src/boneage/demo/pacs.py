"""A stand-in PACS: it sends one image at a time, and holds in memory whatever it is sent."""

import queue
from typing import Self

from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.events import Event

from boneage.dicom_node import protocol
from boneage.errors import InputError
from boneage.settings.address import Destination


class StandInPacs:
    def __init__(self, port: int = 0) -> None:
        self.received: queue.Queue[Dataset] = queue.Queue()
        self._entity = AE("PACS")
        self._entity.maximum_pdu_size = 2**20
        for sop_class in (*protocol.IMAGE_CLASSES, *protocol.REPORT_CLASSES):
            self._entity.add_supported_context(sop_class, list(protocol.UNCOMPRESSED))
        handlers = [(evt.EVT_CONN_OPEN, protocol.tune), (evt.EVT_C_STORE, self._store)]
        server = self._entity.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
        assert server is not None
        self.address = Destination("PACS", *server.server_address[:2])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._entity.shutdown()

    def send(self, image: Dataset, to: Destination) -> Dataset:
        """Offer the image in its own transfer syntax, and return the status."""
        entity, syntax = AE("PACS"), image.file_meta.TransferSyntaxUID
        entity.add_requested_context(image.SOPClassUID, syntax)
        handlers = [(evt.EVT_CONN_OPEN, protocol.tune)]
        link = entity.associate(to.host, to.port, ae_title=to.title, evt_handlers=handlers)  # type: ignore[arg-type]
        if not link.is_established:
            raise InputError(f"the node did not accept {image.SOPClassUID.name} in {syntax.name}")
        try:
            return link.send_c_store(image)
        finally:
            link.release()

    def _store(self, event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        self.received.put(dataset)
        return 0
