"""Read a caller's PDUs (PS3.8 9.3) within limits, and take each C-STORE's data set out of them.

pynetdicom reads as much as a PDU claims to hold, and keeps a data set in memory, or else in the
system's temporary folder, where a broken association leaves it. So the data set goes from the
socket to a spool, and what pynetdicom gets in its place is a ticket for that spool.
"""

import logging
import socket
import struct
import time
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path

from pydicom.uid import UID
from pynetdicom.dsutils import create_file_meta, decode, encode_file_meta
from pynetdicom.presentation import PresentationContext

from boneage.dicom_node.protocol import READ_CLASSES
from boneage.dicom_node.spool import Spool
from boneage.imaging.header import MALFORMED

log = logging.getLogger(__name__)

# A PDU starts with its type and length; a fragment with its length, context and control byte.
_PDU_HEADER = struct.Struct(">BxL")
_FRAGMENT_HEADER = struct.Struct(">LBB")
_ASSOCIATE_RQ, _P_DATA = 1, 4
_IS_COMMAND, _IS_LAST = 1, 2
_C_STORE_RQ, _NO_DATA_SET = 0x0001, 0x0101
_PREAMBLE = bytes(128) + b"DICM"
_NO_TICKET = b"--"
_CHUNK_BYTES = 2**18
# Of any PDU or message that is not an object. 128 contexts with every syntax take 150 kB.
_MOST_BYTES_IN_MEMORY = 2**20
_MOST_UNANSWERED = 64


class ProtocolError(ConnectionError):
    """The caller broke the protocol or a limit. The message is safe to log."""


class PduReader:
    """`contexts` gives those that were accepted, and is set once there is an association."""

    def __init__(
        self, connection: socket.socket, folder: Path, object_limit: int, timeout_seconds: float
    ) -> None:
        self.contexts: Callable[[], list[PresentationContext]] = list
        self._connection = connection
        self._folder = folder
        self._object_limit = object_limit
        self._timeout_seconds = timeout_seconds
        self._deadline = time.monotonic() + timeout_seconds
        self._read_ahead = BytesIO()
        self._unread = BytesIO()
        self._command = BytesIO()
        self._bytes_in_memory = 0
        # The ticket is of the C-STORE whose data set is arriving.
        self._ticket: bytes | None = None
        self._spools: dict[bytes, Spool] = {}

    def await_request(self) -> None:
        """Take an A-ASSOCIATE-RQ but for its last byte, which pynetdicom must find waiting."""
        header = self._receive(_PDU_HEADER.size)
        kind, length = _PDU_HEADER.unpack(header)
        if kind != _ASSOCIATE_RQ or not 0 < length <= _MOST_BYTES_IN_MEMORY:
            raise ProtocolError("it did not start with a request for an association")
        self._read_ahead = BytesIO(header + self._receive(length - 1))

    def read(self, size: int) -> bytes:
        """Never reads past a PDU, so that the socket itself shows whether another has come."""
        if data := self._unread.read(size):
            return data
        try:
            self._unread = BytesIO(self._next_pdu())
        except ProtocolError as error:
            log.warning("ended an association: %s", error)
            raise
        return self._unread.read(size)

    def take(self, ticket: bytes) -> Spool | None:
        return self._spools.pop(ticket, None)

    def discard_spools(self) -> None:
        while self._spools:
            self._spools.popitem()[1].discard()

    def _next_pdu(self) -> bytes:
        # Now and then a fragment is passed on empty, or pynetdicom would take the caller for idle.
        sign_of_life = time.monotonic() + self._timeout_seconds / 20
        while True:
            self._deadline = time.monotonic() + self._timeout_seconds
            header = self._receive(_PDU_HEADER.size)
            kind, length = _PDU_HEADER.unpack(header)
            if length > (self._object_limit if kind == _P_DATA else _MOST_BYTES_IN_MEMORY):
                raise ProtocolError(f"a PDU claims to hold {length:,} bytes")
            if kind != _P_DATA:
                return header + self._receive(length)
            body = b"".join(self._fragments(length, time.monotonic() > sign_of_life))
            if body:
                return _PDU_HEADER.pack(kind, len(body)) + body

    def _fragments(self, length: int, show_life: bool) -> Iterator[bytes]:
        while length:
            stated, context, control = _FRAGMENT_HEADER.unpack(self._receive(_FRAGMENT_HEADER.size))
            size = stated - 2
            length -= _FRAGMENT_HEADER.size + size
            if size < 0 or length < 0:
                raise ProtocolError("a fragment does not fit its PDU")
            if self._ticket is None:
                data = self._pass_on(size, context, control)
            elif control & _IS_COMMAND:
                raise ProtocolError("a command came in the midst of an object")
            else:
                data = self._spool(self._ticket, size, control)
                if not data and (length or not show_life):
                    continue
            yield _FRAGMENT_HEADER.pack(len(data) + 2, context, control) + data

    def _pass_on(self, size: int, context: int, control: int) -> bytes:
        self._bytes_in_memory += _FRAGMENT_HEADER.size + size
        if self._bytes_in_memory > _MOST_BYTES_IN_MEMORY:
            raise ProtocolError("a message that is no object is over 1 MiB")
        data = self._receive(size)
        if control & _IS_COMMAND:
            self._command.write(data)
        if control & _IS_LAST:
            self._bytes_in_memory = 0
            if control & _IS_COMMAND:
                self._note_command(context)
        return data

    def _spool(self, ticket: bytes, size: int, control: int) -> bytes:
        """The ticket after the last fragment, and nothing before."""
        spool = self._spools.get(ticket)
        for chunk in self._chunks(size):
            if spool:
                spool.write(chunk)
        if not control & _IS_LAST:
            return b""
        if spool:
            spool.close()
        self._ticket = None
        return ticket

    def _note_command(self, context_id: int) -> None:
        encoded, self._command = self._command, BytesIO()
        try:
            command = decode(encoded, is_implicit_vr=True, is_little_endian=True)
            if command.CommandField != _C_STORE_RQ or command.CommandDataSetType == _NO_DATA_SET:
                return
            (context,) = (each for each in self.contexts() if each.context_id == context_id)
            start = _start_of_file(context, command.AffectedSOPInstanceUID)
        except MALFORMED:
            raise ProtocolError("a command is malformed, or has no accepted context") from None
        if len(self._spools) >= _MOST_UNANSWERED:
            raise ProtocolError("the caller does not wait for answers")
        self._ticket = _NO_TICKET
        if context.abstract_syntax in READ_CLASSES:
            spool = Spool(self._folder, self._object_limit)
            spool.write(start)
            self._ticket = spool.path.name.encode()
            self._spools[self._ticket] = spool

    def _receive(self, size: int) -> bytes:
        data = bytearray(self._read_ahead.read(size))
        for chunk in self._chunks(size - len(data)):
            data += chunk
        return bytes(data)

    def _chunks(self, size: int) -> Iterator[memoryview]:
        """Each is overwritten by the next."""
        buffer = memoryview(bytearray(min(size, _CHUNK_BYTES)))
        while size:
            if time.monotonic() > self._deadline:
                raise ProtocolError("a PDU took longer than network_timeout_seconds")
            count = self._connection.recv_into(buffer, min(size, len(buffer)))
            if not count:
                raise ConnectionResetError("the caller closed the connection")
            size -= count
            yield buffer[:count]


def _start_of_file(context: PresentationContext, instance: UID) -> bytes:
    meta = create_file_meta(
        sop_class_uid=UID(context.abstract_syntax or ""),
        sop_instance_uid=instance,
        transfer_syntax=context.transfer_syntax[0],
    )
    return _PREAMBLE + encode_file_meta(meta)
