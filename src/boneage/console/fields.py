"""The kinds of value that an address or a form may hold, and our words for one that is wrong."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Form, Path
from pydantic import BeforeValidator, Field

# A form sends a field that was left alone as empty text.
Blank = BeforeValidator(lambda typed: typed or None)
Serial = Annotated[int, Field(gt=0, lt=2**31)]
JobNumber = Annotated[int, Path(gt=0, lt=2**31)]
Typed = Annotated[str, Form()]

_NAMES = {"number": "the job", "q": "the search", "since": "the first day", "until": "the last day"}
_DEMANDS = {
    "missing": "is missing",
    "extra": "is unknown",
    "string_too_short": "is empty",
    "date": "must be a day written YYYY-MM-DD",
    "int": "must be a whole number",
    "greater": "is too small",
    "less": "is too large",
    "bool": "must be true or false",
    "string_too_long": "is too long",
    "string_pattern": "has a character that cannot be used",
}


def in_plain_words(fault: Mapping[str, Any]) -> str:
    """For one of pydantic's errors."""
    field = str(fault["loc"][-1])
    name = _NAMES.get(field, f"the field {field}")
    if choices := fault.get("ctx", {}).get("expected"):
        return f"{name} must be {choices}".replace("'', ", "").replace("'", "")
    if field == "file":
        return "a file is needed, in the field named file"
    demands = (demand for kind, demand in _DEMANDS.items() if fault["type"].startswith(kind))
    return f"{name} {next(demands, 'cannot be read')}"
