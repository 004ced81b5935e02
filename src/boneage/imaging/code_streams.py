"""What a compressed stream says of itself. A decoder believes that, whatever DICOM's header says.

JPEG is ITU-T T.81, annex B; JPEG-LS T.87, annex C; JPEG 2000 T.800, annex A.
"""

import math
import re
import struct
from dataclasses import dataclass
from itertools import islice, product

from boneage.errors import NotAssessableError

CUT_SHORT = "the compressed image is cut short"
DAMAGED = "the compressed image is damaged"
JPEG_START, JPEG_2000_START = b"\xff\xd8", b"\xff\x4f\xff\x51"
_END = b"\xff\xd9"
_MOST_SEGMENTS = 100_000

# Any number of 0xFF may come before a JPEG marker.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff]")
_SCAN = re.compile(rb"\xff\xda")
_MOST_SCANS = 100
_START_OF_SCAN, _JPEG_LS_FRAME = 0xDA, 0xF7
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS_FRAME} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = (0xC2, 0xCA)
_LOSSLESS_FRAMES = (0xC3, 0xCB)
_NOISE = bytes(range(1, 255, 3))
_RESTART_INTERVALS = b"".join(bytes([0xFF, marker]) + _NOISE for marker in range(0xD0, 0xD8))

_CODING_STYLE, _COMPONENT_STYLE, _START_OF_TILE, _START_OF_DATA = 0xFF52, 0xFF53, 0xFF90, 0xFF93
# OpenJPEG sets aside about 10 kB for each tile, and up to 1 kB for each code block.
_MOST_TILES = 4096
_MOST_CODE_BLOCKS = 200_000


@dataclass(frozen=True)
class Frame:
    columns: int
    rows: int
    samples: int
    bits: int


@dataclass(frozen=True)
class JpegFrame(Frame):
    """`end` is where the end marker stands."""

    marker: int
    end: int

    @property
    def is_jpeg_ls(self) -> bool:
        return self.marker == _JPEG_LS_FRAME

    @property
    def is_progressive(self) -> bool:
        return self.marker in _PROGRESSIVE_FRAMES

    @property
    def is_lossless(self) -> bool:
        return self.marker in _LOSSLESS_FRAMES


def jpeg_frame(stream: bytes) -> JpegFrame:
    """Of JPEG or JPEG-LS."""
    frames, first_scan = _jpeg_headers(stream)
    if len(frames) != 1:
        raise NotAssessableError(DAMAGED)
    marker, bits, rows, columns, samples = frames[0]
    frame = JpegFrame(columns, rows, samples, bits, marker, end=stream.find(_END, first_scan))
    if frame.end < 0 or (frame.is_progressive and not _has_every_scan(stream, first_scan, frame)):
        raise NotAssessableError(CUT_SHORT)
    return frame


def _jpeg_headers(stream: bytes) -> tuple[list[tuple[int, ...]], int]:
    """The marker and fields of each frame header, and where the first scan starts."""
    at = len(JPEG_START)
    frames: list[tuple[int, ...]] = []
    for _ in range(_MOST_SEGMENTS):
        found = _JPEG_MARKER.search(stream, at)
        if not found:
            raise NotAssessableError(CUT_SHORT)
        marker = found[0][1]
        if marker == _START_OF_SCAN:
            return frames, found.start()
        if marker in _FRAMES:
            frames.append((marker, *_unpack(">BHHB", stream, found.end() + 2)))
        (length,) = _unpack(">H", stream, found.end())
        at = found.end() + length
    raise NotAssessableError(DAMAGED)


def _has_every_scan(stream: bytes, at: int, frame: JpegFrame) -> bool:
    """Each of the 64 coefficients of each component must be refined to its last bit."""
    finished: set[tuple[int, int]] = set()
    for scan in islice(_SCAN.finditer(stream, at, frame.end), _MOST_SCANS):
        (count,) = _unpack("B", stream, scan.end() + 2)
        *tables, first, last, bits = _unpack(f"{2 * count + 3}B", stream, scan.end() + 3)
        if bits & 15 == 0:
            finished.update(product(tables[::2], range(first, last + 1)))
    return len(finished) >= 64 * frame.samples


def with_noise_at_the_end(stream: bytes, frame: JpegFrame) -> bytes:
    """This decodes to the same picture only if the stream was whole.

    Where data runs out before the end marker, libjpeg fills the rest with mid-grey, in silence.
    """
    return b"".join([memoryview(stream)[: frame.end], _NOISE, _RESTART_INTERVALS, _END])


def jpeg_2000_frame(stream: bytes) -> Frame:
    """Of JPEG 2000 or HTJ2K, bare or in a JP2 box."""
    start = stream.find(JPEG_2000_START)
    if start < 0:
        raise NotAssessableError(DAMAGED)
    right, bottom, left, top, *tiling, samples, depth = _unpack(">8IHB", stream, start + 8)
    tile_width, tile_height, tile_left, tile_top = tiling
    if not (tile_width and tile_height and right > left and bottom > top and 0 < samples <= 4):
        raise NotAssessableError(DAMAGED)
    across = math.ceil((right - tile_left) / tile_width)
    down = math.ceil((bottom - tile_top) / tile_height)
    if across * down > _MOST_TILES:
        raise NotAssessableError(f"the image is over the limit of {_MOST_TILES:,} tiles")
    tiles, block_area = _tiles_and_block_area(stream, start + 2)
    if len(tiles) < across * down:
        raise NotAssessableError(CUT_SHORT)
    frame = Frame(right - left, bottom - top, samples, (depth & 0x7F) + 1)
    if frame.columns * frame.rows * samples > _MOST_CODE_BLOCKS * block_area:
        raise NotAssessableError(
            f"the image is over the limit of {_MOST_CODE_BLOCKS:,} code blocks"
        )
    return frame


def _tiles_and_block_area(stream: bytes, at: int) -> tuple[set[int], int]:
    """The tiles that are there, and the area of the smallest code block."""
    tiles: set[int] = set()
    area, part_end = 4096, len(stream)
    for _ in range(_MOST_SEGMENTS):
        if stream.startswith(_END, at):
            return tiles, area
        marker, length = _unpack(">HH", stream, at)
        if marker == _START_OF_DATA:
            at = max(part_end, at + 2)
            continue
        if marker == _START_OF_TILE:
            tile, part_length = _unpack(">HI", stream, at + 4)
            tiles.add(tile)
            # The last part may leave its length unstated.
            part_end = at + part_length if part_length else stream.rfind(_END)
        elif marker in (_CODING_STYLE, _COMPONENT_STYLE):
            skipped = 9 if marker == _CODING_STYLE else 6
            area = min(area, _block_area(stream[at + skipped : at + 2 + length]))
        at += 2 + length
    raise NotAssessableError(DAMAGED)


def _block_area(style: bytes) -> int:
    """A code block is no larger than its precinct allows. Coarser levels hold fewer of them."""
    _, width, height = _unpack(">3B", style, 0)
    finest_first = style[5:][::-1] or b"\xff"
    exponents = []
    for level, precinct in enumerate(finest_first):
        across = min(width + 2, (precinct & 15) - 1)
        down = min(height + 2, (precinct >> 4) - 1)
        exponents.append(across + down + 2 * level)
    return 1 << max(0, min(exponents))


def _unpack(layout: str, stream: bytes, at: int) -> tuple[int, ...]:
    if at + struct.calcsize(layout) > len(stream):
        raise NotAssessableError(CUT_SHORT)
    return struct.unpack_from(layout, stream, at)
