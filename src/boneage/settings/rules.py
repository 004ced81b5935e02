"""A site's own routing rules. They are data, and are never run as code."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from boneage.settings.address import ae_title, parse_address

Title = Annotated[str, AfterValidator(ae_title)]
Address = Annotated[str, AfterValidator(lambda written: str(parse_address(written)))]


def _keyword(name: str) -> str:
    from pydicom.datadict import tag_for_keyword

    if not name or tag_for_keyword(name) is None:
        raise ValueError(f"{name!r} is not a DICOM keyword, such as StudyDescription")
    return name


class Rule(BaseModel):
    """Every condition that is given must hold. What is left unset keeps the site's default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    caller: Title | None = None
    called: Title | None = None
    header: dict[Annotated[str, AfterValidator(_keyword)], str] = {}

    ignore: bool = False
    method: str | None = None
    model: Path | None = None
    destinations: tuple[Address, ...] | None = None

    def holds(self, header: Callable[[str], str], caller: str | None, called: str | None) -> bool:
        """`header` gives an attribute's text by its keyword."""
        return (
            self.caller in (None, caller)
            and self.called in (None, called)
            and all(_fits(wanted, header(name)) for name, wanted in self.header.items())
        )


def _fits(pattern: str, value: str) -> bool:
    """In any letter case, with * and ? as in a DICOM query."""
    return fnmatchcase(value.casefold(), pattern.casefold().replace("[", "[[]"))
