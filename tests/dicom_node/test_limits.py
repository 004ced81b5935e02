"""Callers that are too large, too slow, silent or broken off."""

import socket
import struct
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.images import hand, hand_pixels
from support.receiver import (
    COMMAND,
    LAST,
    LISTENING,
    call,
    fragment,
    pdu,
    read_pdu,
    receiver,
    scripted_caller,
    store_command,
)
from support.servers import certify, eventually

from boneage.dicom_node.peer import Peer
from boneage.dicom_node.receiver import Receiver
from boneage.dicom_node.tls import Tls
from boneage.settings.address import Destination

START = pdu(fragment(COMMAND | LAST, store_command()))
# The status element of a response, with its value.
SUCCESS = struct.pack("<HHLH", 0, 0x0900, 2, 0)


def has_ended(connection):
    with suppress(ConnectionResetError):
        return connection.recv(99)[:1] in (b"", b"\x07")
    return True


def spooled(folder):
    return list((folder / "incoming").iterdir())


def test_an_oversized_object_is_refused_and_the_next_is_taken(tmp_path):
    with receiver(tmp_path, max_object_bytes=2**20, max_pdu_bytes=2**16) as (node, kept):
        link = call(node)
        answer = link.send_c_store(hand(hand_pixels(1)))
        assert (answer.Status, answer.ErrorComment) == (
            0xA700,
            "the object is over the limit of 1 MiB",
        )
        assert link.send_c_store(hand(hand_pixels(8))).Status == 0
    assert (len(kept), spooled(tmp_path)) == (1, [])


def test_an_object_that_cannot_be_written_is_refused(tmp_path):
    with receiver(tmp_path) as (node, kept):
        (tmp_path / "incoming").rmdir()
        assert call(node).send_c_store(hand(hand_pixels(8))).Status == 0xA700
    assert kept == []


def test_an_object_arrives_whole_however_it_is_cut_into_fragments_and_pdus(tmp_path):
    @settings(suppress_health_check=list(HealthCheck))
    @given(
        st.lists(st.tuples(st.binary(max_size=40), st.booleans()), min_size=1), st.integers(0, 40)
    )
    def send(pieces, cut):
        command = store_command()
        pdus = [[fragment(COMMAND, command[:cut]), fragment(COMMAND | LAST, command[cut:])]]
        for number, (data, new_pdu) in enumerate(pieces, 1):
            if new_pdu:
                pdus.append([])
            pdus[-1].append(fragment(LAST if number == len(pieces) else 0, data))
        caller.sendall(b"".join(pdu(*each) for each in pdus))
        assert SUCCESS in read_pdu(caller)
        content = kept.pop()[0]
        assert content[144 + int.from_bytes(content[140:144], "little") :] == b"".join(
            data for data, _ in pieces
        )

    with receiver(tmp_path) as (node, kept), scripted_caller(node.port) as caller:
        send()


def test_a_request_that_is_passed_over_does_not_lend_its_object_to_the_next(tmp_path):
    invalid = pdu(fragment(COMMAND | LAST, store_command(MessageID=None)), fragment(LAST, b"first"))
    with receiver(tmp_path) as (node, kept):
        with scripted_caller(node.port) as caller:
            caller.sendall(invalid + START + pdu(fragment(LAST, b"second")))
            assert SUCCESS in read_pdu(caller)
        eventually(lambda: not spooled(tmp_path), 10)
    assert [content[-6:] for content, *_ in kept] == [b"second"]


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(START + b"\x04\0\x80\0\0\0", id="a huge data PDU"),
        pytest.param(b"\x05\0\0\x20\0\0", id="a huge release"),
        pytest.param(pdu(fragment(COMMAND, bytes(2**19))) * 3, id="an endless command"),
        pytest.param(pdu(fragment(0, bytes(2**19))) * 3, id="data without a command"),
        pytest.param(pdu(fragment(COMMAND | LAST, b"nonsense")), id="a malformed command"),
        pytest.param(START + START, id="a command within an object"),
        pytest.param(START + pdu(fragment(0, bytes(99))[:50]), id="a fragment past its PDU"),
    ],
)
def test_a_caller_that_breaks_a_limit_is_cut_off_at_once(tmp_path, caplog, sent):
    with (
        receiver(tmp_path, timeout_seconds=60) as (node, kept),
        scripted_caller(node.port) as caller,
    ):
        with suppress(ConnectionError):
            caller.sendall(sent)
        assert has_ended(caller)
        eventually(lambda: node.associations == 0 and not spooled(tmp_path), 10)
    assert (kept, "ended an association" in caplog.text) == ([], True)


@pytest.mark.parametrize("sent", [b"", b"\x01\0\x80\0\0\0", b"\x01\0\0\0\x03\0abc"])
def test_a_request_that_is_absent_huge_or_stalled_does_not_hold_its_connection(tmp_path, sent):
    with (
        receiver(tmp_path, timeout_seconds=0.3) as (node, _),
        socket.create_connection(("127.0.0.1", node.port), 20) as connection,
    ):
        connection.sendall(sent)
        assert has_ended(connection)


@pytest.mark.parametrize("end", ["close", "reset", "abort", "stall", "trickle"])
def test_an_object_that_is_broken_off_leaves_no_file_anywhere(tmp_path, monkeypatch, end):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with (
        receiver(tmp_path, timeout_seconds=3) as (node, kept),
        scripted_caller(node.port) as caller,
    ):
        caller.sendall(START + pdu(fragment(0, bytes(5000))))
        (file,) = eventually(lambda: spooled(tmp_path))
        assert file.stat().st_mode == 0o100600
        caller.sendall(
            b"\x07\0\0\0\0\x04\0\0\0\0" if end == "abort" else pdu(fragment(0, bytes(999)))[:20]
        )
        if end == "reset":
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if end in ("close", "reset"):
            caller.close()
        with suppress(ConnectionError):
            while end == "trickle" and file.exists():
                caller.sendall(b"\0")
                time.sleep(0.1)
        eventually(lambda: node.associations == 0 and not file.exists(), 15)
    assert (kept, list(tmp_path.rglob("*"))) == ([], [tmp_path / "incoming"])


def test_an_object_may_take_longer_than_the_timeout_while_it_keeps_coming(tmp_path):
    with receiver(tmp_path, timeout_seconds=4) as (node, _), scripted_caller(node.port) as caller:
        caller.sendall(START)
        for control in [0] * 44 + [LAST]:
            time.sleep(0.1)
            caller.sendall(pdu(fragment(control, b"ab")))
        assert SUCCESS in read_pdu(caller)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_the_file_is_closed_before_it_is_handed_over(tmp_path):
    held = []

    def keep(file, *_):
        held.append(file.resolve() in [each.resolve() for each in Path("/proc/self/fd").iterdir()])

    with closing(Receiver(replace(LISTENING, spool=tmp_path), keep)) as node:
        link = call(node)
        assert link.send_c_store(hand(hand_pixels(8))).Status == 0
        link.release()
    assert held == [False]


def test_32_senders_at_once_take_less_memory_than_three_of_their_objects(tmp_path):
    size, sizes = 2**22, []
    data = pdu(fragment(0, bytes(size)))
    listening = replace(LISTENING, spool=tmp_path, timeout_seconds=60)
    node = Receiver(listening, lambda file, *_: sizes.append(file.stat().st_size))
    with closing(node), ExitStack() as stack, ThreadPoolExecutor(32) as pool:
        callers = [stack.enter_context(scripted_caller(node.port)) for _ in range(32)]
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        list(pool.map(lambda caller: (caller.sendall(START), caller.sendall(data)), callers))
        for caller in callers:
            caller.sendall(pdu(fragment(LAST, b"")))
        assert all(SUCCESS in read_pdu(caller) for caller in callers)
        assert tracemalloc.get_traced_memory()[1] < 3 * size
    assert len(sizes) == 32
    assert min(sizes) > size


@pytest.mark.parametrize("secure", [False, pytest.param(True, marks=pytest.mark.servers)])
def test_probes_and_silent_callers_take_no_senders_place(tmp_path, secure):
    server = client = None
    if secure:
        certify(tmp_path, "ca")
        certify(tmp_path, "node", "ca")
        tls = Tls(tmp_path / "node.pem", tmp_path / "node.key", tmp_path / "ca.pem")
        server, client = tls.for_server(), tls.for_client()
    image = hand(hand_pixels(4))
    with receiver(tmp_path, max_associations=2, tls=server) as (node, _), ExitStack() as stack:
        address = ("127.0.0.1", node.port)
        for _ in range(70):
            socket.create_connection(address).close()
        for opening in [b""] * 300 + [b"\x01", b"\x16\x03", b"GET / HTTP/1.0\r\n\r\n"] * 5:
            stack.enter_context(socket.create_connection(address)).sendall(opening)
        start = time.monotonic()
        with Peer("PACS", Destination("BONEAGE", *address), 10, client).link(
            [image.SOPClassUID]
        ) as link:
            assert link.send_c_store(image).Status == 0
            assert time.monotonic() - start < 8, "it waited for a silent caller to time out"
