"""Logging without patient identity.

The DICOM libraries quote header values in their logs, warnings and exceptions, so none of those is
shown. Our own lines name a job by its number.
"""

import json
import logging
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime

_QUOTING = (
    "pydicom",
    "pynetdicom",
    "highdicom",
    "dicomweb_client",
    "urllib3",
    "authlib",
    "hl7apy",
)


@dataclass(frozen=True)
class Logging:
    level: str = "WARNING"
    as_json: bool = False

    def start(self) -> None:
        handler = logging.StreamHandler()
        plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S%z")
        handler.setFormatter(_JsonLines() if self.as_json else plain)
        logging.basicConfig(handlers=[handler], level="WARNING", force=True)
        logging.getLogger("boneage").setLevel(self.level)
        for library in map(logging.getLogger, _QUOTING):
            # Not by level, which pydicom resets when it is imported.
            library.propagate, library.handlers = False, [logging.NullHandler()]
        warnings.simplefilter("ignore")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
                "level": record.levelname,
                "process": record.process,
                "job": getattr(record, "job", None),
                "message": record.getMessage(),
            }
        )
