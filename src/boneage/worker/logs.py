"""Logging without patient identity.

The DICOM libraries quote header values in their logs, warnings and exceptions, so none of those is
shown. Our own lines name a job by its number.
"""

import logging
import traceback
import warnings
from pathlib import Path


def start_logging(level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level="WARNING", force=True)
    logging.getLogger("boneage").setLevel(level)
    for library in ("pydicom", "pynetdicom", "highdicom", "openjpeg", "pylibjpeg", "jpeg_ls"):
        # Not by level, which pydicom resets when it is imported.
        logging.getLogger(library).propagate = False
        logging.getLogger(library).handlers = [logging.NullHandler()]
    warnings.simplefilter("ignore")


def whereabouts(error: BaseException) -> str:
    """An exception's type and place, without its text."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    detail = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
    return f"{type(error).__name__} at {place}:{frame.lineno}{detail}"
