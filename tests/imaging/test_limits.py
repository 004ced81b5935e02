"""Small files that would cost a great deal, read under a cap on memory and time."""

import json
import os
import resource
import struct
import subprocess
import zipfile
import zlib
from io import BytesIO

import numpy as np
import pytest
from pydicom import uid
from pydicom.filewriter import write_file_meta_info
from support.compression import ENCODERS, picture, uncompressed, with_stream
from support.images import changed, encoded, hand, hand_pixels
from support.servers import BONEAGE

from boneage.errors import InputError
from boneage.worker.memory_cap import memory_cap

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
    return whole[:132] + meta.getvalue() + zeros_deflated(mebibytes)


def zeros_deflated(mebibytes):
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes


def lying(syntax, marker, offset, size):
    """The header says a small image, and the code stream an enormous one."""
    stream = bytearray(ENCODERS[syntax](hand_pixels(4)))
    at = stream.index(marker) + offset
    stream[at : at + len(size)] = size
    return encoded(with_stream(uncompressed(hand_pixels(4)), syntax, stream))


def blank(rows, columns, syntax, dtype="u2", samples=()):
    small = uncompressed(np.zeros((2, 2, *samples), dtype), "RGB" if samples else "MONOCHROME2")
    stream = ENCODERS[syntax](np.zeros((rows, columns, *samples), dtype))
    return encoded(with_stream(changed(small, Rows=rows, Columns=columns), syntax, stream))


def stating(rows, columns, syntax, samples=()):
    """Both the header and the JPEG 2000 stream state this size."""
    pixels = np.zeros((64, 64, *samples), np.uint8)
    stream = bytearray(ENCODERS[syntax](pixels))
    stream[8:32] = struct.pack(">6I", columns, rows, 0, 0, columns, rows)
    image = uncompressed(pixels, "RGB" if samples else "MONOCHROME2")
    return encoded(with_stream(changed(image, Rows=rows, Columns=columns), syntax, stream))


def png_stating(columns, rows, mode):
    content = bytearray(picture(np.zeros((8, 8), np.uint8), "PNG", mode))
    content[16:24] = struct.pack(">II", columns, rows)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


def zip_stating(size):
    """A gibibyte of zeros, whatever its index states."""
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("image", zeros_deflated(1024))
        entry = archive.getinfo("image")
        entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, size
    return content.getvalue()


def reasons_for(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    finished = subprocess.run(
        [*BONEAGE, "assess", "--json", *files],
        cwd=folder,
        capture_output=True,
        timeout=120,
        preexec_fn=_confine,
    )
    reasons = [json.loads(line)["reason"] for line in finished.stdout.splitlines()]
    return dict(zip(files, reasons, strict=True))


def _confine():
    """To one core, since each thread's stack counts against the cap though it is never used."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


def test_each_limit_refuses_quickly_and_what_is_within_it_is_read(tmp_path):
    items = EMPTY_ITEM * 3_000_000
    closed = b"\x08\x00\x32\x10SQ\0\0" + struct.pack("<I", len(items)) + items
    character_sets = b"\x08\x00\x05\x00UN\0\0" + struct.pack("<I", 2**20) + b"\\" * 2**20
    endless_sets = b"\x08\x00\x05\x00OB\0\0\xff\xff\xff\xff" + b"\\" * 2**20 + CLOSE
    j2k, j2k_size = uid.JPEG2000Lossless, struct.pack(">6I", 60000, 60000, 0, 0, 60000, 60000)
    endless = struct.pack("<16I", 1, 64, *[0] * 14) + b"\x81\0" * 2**23
    cases = {
        "nested 32": (nested(32), None),
        "nested 33": (nested(33), "limit of 32 levels"),
        "nested 10000": (nested(10_000), "limit of 32 levels"),
        "many items": (with_sequence(OPEN + items + CLOSE), "limit of 50,000 elements"),
        "many unopened items": (with_sequence(closed), None),
        "many character sets": (with_sequence(character_sets), "damaged"),
        "endless character sets": (with_sequence(endless_sets), "damaged"),
        "deflated": (deflated(), None),
        "deflated 8 GiB": (deflated(8192), "unpacks to over the limit"),
        "jpeg 2000": (lying(j2k, b"\xff\x51", 6, j2k_size), "over the limit"),
        "jpeg 2000 tiles": (lying(j2k, b"\xff\x51", 22, b"\0\0\0\2" * 2), "4,096 tiles"),
        "jpeg 2000 colour": (stating(10_000, 10_000, j2k, [3]), "over the limit"),
        "jpeg 2000 grey": (stating(10_000, 10_000, j2k), "limit of 50,000,000 pixels"),
        "jpeg": (lying(uid.JPEGExtended12Bit, b"\xff\xc0", 5, b"\xf0" * 4), "not of the size"),
        "jpeg-ls": (lying(uid.JPEGLSLossless, b"\xff\xf7", 5, b"\xff" * 4), "not of the size"),
        "rle": (encoded(with_stream(hand(), uid.RLELossless, endless)), "damaged"),
        "frames": (encoded(hand(NumberOfFrames=100_000)), "several frames"),
        "pixels": (encoded(hand(Rows=65535, Columns=65535)), "over the limit"),
        "png": (png_stating(11_000, 11_000, "L"), "limit of 100,000,000 pixels"),
        "png in colour": (png_stating(10_000, 10_000, "RGB"), "limit of 52,000,000 pixels"),
        "png thread": (png_stating(1, 90_000_000, "L"), "65,535 pixels a side"),
        "zip": (zip_stating(2**30), "unpacks to over the limit"),
        "zip that lies": (zip_stating(1000), "damaged"),
    }
    reasons = reasons_for(tmp_path, {name: content for name, (content, _) in cases.items()})
    for name, (_, expected) in cases.items():
        reason = reasons[name]
        assert reason is None if expected is None else expected in reason, (name, reason)


def test_the_cap_on_memory_holds_while_a_file_is_read_and_no_longer():
    with pytest.raises(InputError, match="700 MB of memory"), memory_cap():
        bytes(10**9)
    assert len(bytes(10**9)) == 10**9


def test_the_largest_of_each_kind_is_decoded_within_the_cap(tmp_path):
    words = np.zeros((10_000, 10_000), np.uint16)
    largest = uncompressed(words)
    largest.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    files = {
        "deflated": encoded(largest),
        "jpeg": blank(10_000, 10_000, uid.JPEGExtended12Bit),
        "htj2k": blank(7071, 7071, uid.HTJ2KLossless),
        "png": picture(words, "PNG", compress_level=1),
        "photograph": picture(np.zeros((7211, 7211, 3), np.uint8), "JPEG"),
    }
    assert set(reasons_for(tmp_path, files).values()) == {
        "the image is flat: every pixel is the same"
    }
