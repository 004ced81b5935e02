"""A site's own routing rules. They are data, and are never run as code."""

import unicodedata
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from boneage.settings.values import Address, Flag, Listed, Name, Title


def _keyword(name: str) -> str:
    from pydicom.datadict import keyword_dict

    spellings = {keyword.lower(): keyword for keyword in keyword_dict if keyword}
    if name.strip().lower() not in spellings:
        raise ValueError(f"{name!r} is not a DICOM keyword, such as StudyDescription")
    return spellings[name.strip().lower()]


class Rule(BaseModel):
    """Every condition that is given must hold. What is left unset keeps the site's default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    caller: Title | None = None
    called: Title | None = None
    header: dict[Annotated[str, AfterValidator(_keyword)], str] = {}

    ignore: Flag = False
    method: Name | None = None
    model: Path | None = None
    destinations: Annotated[tuple[Address, ...], Listed] | None = None

    def holds(self, header: Callable[[str], str], caller: str | None, called: str | None) -> bool:
        """`header` gives an attribute's text by its keyword."""
        return (
            self.caller in (None, caller)
            and self.called in (None, called)
            and all(_fits(wanted, header(name)) for name, wanted in self.header.items())
        )


def _fits(pattern: str, value: str) -> bool:
    """In any letter case, with * and ? as in a DICOM query."""
    return fnmatchcase(_folded(value), _folded(pattern).replace("[", "[[]"))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
