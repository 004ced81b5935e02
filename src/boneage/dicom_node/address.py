"""A DICOM peer's address, as people write it."""

import re
from dataclasses import dataclass

_AE_TITLE = r"[ -\[\]-~]{1,16}"


def ae_title(text: str) -> str:
    if not re.fullmatch(_AE_TITLE, text.strip()):
        raise ValueError(
            f"an AE title has 1 to 16 ASCII characters and no backslash, unlike {text!r}"
        )
    return text.strip()


@dataclass(frozen=True)
class Destination:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Destination":
        parts = re.fullmatch(r"(.+)@\[?([\w.:-]+?)\]?:(\d{1,5})", text.strip())
        if not parts or not 0 < int(parts[3]) < 2**16:
            raise ValueError(f"a destination is written AET@HOST:PORT, unlike {text!r}")
        return cls(ae_title(parts[1]), parts[2], int(parts[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"
