"""Small files that would cost a great deal, read under a cap on memory and time."""

import json
import resource
import struct
import subprocess
import zlib
from io import BytesIO

from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.filewriter import write_file_meta_info
from support.images import encoded, hand, hand_pixels
from support.servers import BONEAGE

OPEN = b"\x08\x00\x15\x11SQ\0\0\xff\xff\xff\xff"
ITEM, EMPTY_ITEM = b"\xfe\xff\x00\xe0\xff\xff\xff\xff", b"\xfe\xff\x00\xe0\0\0\0\0"
END_ITEM, CLOSE = b"\xfe\xff\x0d\xe0\0\0\0\0", b"\xfe\xff\xdd\xe0\0\0\0\0"


def with_sequence(sequence):
    whole = encoded(hand())
    at = whole.index(b"\x10\x00\x10\x00PN")
    return whole[:at] + sequence + whole[at:]


def nested(depth):
    return with_sequence((OPEN + ITEM) * depth + (END_ITEM + CLOSE) * depth)


def deflated(mebibytes=0):
    image = hand()
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    whole, meta = encoded(image), BytesIO()
    if not mebibytes:
        return whole
    image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    write_file_meta_info(meta, image.file_meta)
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return whole[:132] + meta.getvalue() + block * mebibytes


def lying(syntax, marker, offset, size):
    """The header says a small image, and the code stream an enormous one."""
    image = hand(hand_pixels(4))
    image.compress(syntax)
    stream = bytearray(get_frame(image.PixelData, 0))
    at = stream.index(marker) + offset
    stream[at : at + len(size)] = size
    image.PixelData = encapsulate([bytes(stream)])
    return encoded(image)


def test_each_limit_refuses_quickly_and_what_is_within_it_is_read(tmp_path):
    items = EMPTY_ITEM * 3_000_000
    closed = b"\x08\x00\x32\x10SQ\0\0" + struct.pack("<I", len(items)) + items
    j2k_size = struct.pack(">6I", 60000, 60000, 0, 0, 60000, 60000)
    cases = {
        "nested 32": (nested(32), None),
        "nested 33": (nested(33), "limit of 32 levels"),
        "nested 10000": (nested(10_000), "limit of 32 levels"),
        "many items": (with_sequence(OPEN + items + CLOSE), "limit of 50,000 elements"),
        "many unopened items": (with_sequence(closed), None),
        "deflated": (deflated(), None),
        "deflated 8 GiB": (deflated(8192), "unpacks to over the limit"),
        "jpeg 2000": (lying(uid.JPEG2000Lossless, b"\xff\x51", 6, j2k_size), "not of the size"),
        "jpeg-ls": (lying(uid.JPEGLSLossless, b"\xff\xf7", 5, b"\xff" * 4), "not of the size"),
        "frames": (encoded(hand(NumberOfFrames=100_000)), "several frames"),
        "pixels": (encoded(hand(Rows=65535, Columns=65535)), "over the limit"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    finished = subprocess.run(
        [*BONEAGE, "assess", "--json", *cases],
        cwd=tmp_path,
        capture_output=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    reasons = [json.loads(line)["reason"] for line in finished.stdout.splitlines()]
    for (name, (_, expected)), reason in zip(cases.items(), reasons, strict=True):
        assert reason is None if expected is None else expected in reason, (name, reason)
