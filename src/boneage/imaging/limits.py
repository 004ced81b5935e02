"""What a file may hold, so that no file takes a process past 1 GB."""

from boneage.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
MAX_COMPRESSED_BYTES = 128 * 2**20
MAX_PIXELS = 100_000_000
# The most that DICOM's Rows and Columns can state.
MAX_SIDE = 65_535
LEAST_SIDE = 96


def check_file_size(size: int, verb: str = "is") -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"the file {verb} over the limit of {MAX_FILE_BYTES // 2**20} MiB")


def why_too_large(columns: int, rows: int, most: int) -> str | None:
    """`most` is the limit in pixels for the image's kind."""
    if max(columns, rows) > MAX_SIDE:
        return f"the image is over the limit of {MAX_SIDE:,} pixels a side"
    if columns * rows > most:
        return f"the image, {columns} x {rows}, is over the limit of {most:,} pixels for its kind"
    return None
