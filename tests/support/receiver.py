"""A receiver in the test's own process, and callers for it."""

import socket
import struct
from contextlib import contextmanager
from dataclasses import replace

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.dsutils import encode
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE, MaximumLengthNotification
from pynetdicom.presentation import build_context

from boneage.dicom_node.receiver import Listening, Receiver

CR = uid.ComputedRadiographyImageStorage
LISTENING = Listening("127.0.0.1", 0, "BONEAGE", (), 64, 2**24, 2**20, 10, None)
COMMAND, LAST = 1, 2


@contextmanager
def receiver(folder, keep=None, **changes):
    kept = []
    keep = keep or (lambda *got: kept.append(got))
    listening = replace(LISTENING, spool=folder / "incoming", **changes)
    started = Receiver(listening, lambda file, *titles: keep(file.read_bytes(), *titles))
    try:
        yield started, kept
    finally:
        started.close(drain_seconds=0)


def call(
    node, syntaxes=uid.ExplicitVRLittleEndian, calling="PACS", called="BONEAGE", classes=(CR,)
):
    entity = AE(calling)
    for sop_class in classes:
        entity.add_requested_context(sop_class, syntaxes)
    return entity.associate("127.0.0.1", node.port, ae_title=called)


def fragment(control, data):
    return struct.pack(">LBB", len(data) + 2, 1, control) + data


def pdu(*fragments):
    body = b"".join(fragments)
    return struct.pack(">BxL", 4, len(body)) + body


def store_command(**changes):
    command = Dataset()
    command.AffectedSOPClassUID, command.AffectedSOPInstanceUID = CR, "2.25.1"
    command.CommandField, command.MessageID = 1, 1
    command.Priority, command.CommandDataSetType = 0, 0
    for keyword, value in changes.items():
        setattr(command, keyword, value)
    return encode(command, True, True)


def read_pdu(connection):
    header = connection.recv(6, socket.MSG_WAITALL)
    return header + connection.recv(int.from_bytes(header[2:]), socket.MSG_WAITALL)


@contextmanager
def scripted_caller(port):
    """A socket with an association for CR, on which the test writes its own PDUs."""
    request, longest = A_ASSOCIATE(), MaximumLengthNotification()
    request.application_context_name = "1.2.840.10008.3.1.1.1"
    request.calling_ae_title, request.called_ae_title = "PACS", "BONEAGE"
    context = build_context(CR, uid.ExplicitVRLittleEndian)
    context.context_id = 1
    request.presentation_context_definition_list = [context]
    request.user_information = [longest]
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(A_ASSOCIATE_RQ(request).encode())
        assert read_pdu(connection)[0] == 2
        yield connection
