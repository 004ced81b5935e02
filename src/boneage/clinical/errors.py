"""The two ways in which an image can fail to get a bone age."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(Exception):
    """A file, option or setting cannot be used. The message names the cause."""


class NotAssessableError(Exception):
    """The image was read, but no bone age may be given for it. The message is the reason."""


def explain(error: "ValidationError") -> str:
    """Each field with its fault. Values are left out, since one may be a password."""
    return "; ".join(
        ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
        for fault in error.errors()
    )
