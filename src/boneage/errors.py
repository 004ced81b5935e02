"""Our errors, and safe words for other people's."""

import traceback
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(Exception):
    """A file, option or setting cannot be used. The message names the cause."""


class NotAssessableError(Exception):
    """The image was read, but no bone age may be given for it. The message is the reason."""


def type_and_place(error: BaseException) -> str:
    """An exception's type and place, without its text."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    detail = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
    return f"{type(error).__name__} at {place}:{frame.lineno}{detail}"


def explain(error: ValidationError) -> str:
    """Each field with its fault. Values are left out, since one may be a password."""
    return "; ".join(
        ": ".join([*_place(fault["loc"]), fault["msg"].removeprefix("Value error, ")])
        for fault in error.errors()
    )


def _place(path: tuple[int | str, ...]) -> list[str]:
    """The field names alone: a table's key may be a URL with a secret in it."""
    return [part for part in path if isinstance(part, str) and part.isidentifier()]
