"""A site's own wording of the impression: a Jinja template, run in Jinja's sandbox."""

import codecs
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError, meta
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MOST_BYTES = 20_000
_MOST_CHARACTERS = 10_000
_UNKNOWN = "?"

# Every name that a template may use, with a value to try it on. They come in groups whose members
# are known or unknown together.
_ALWAYS = {
    "status": "assessed",
    "sex": "M",
    "bone_age_months": 150.2,
    "conclusion": "delayed",
    "nearest_standard": {"number": 22, "months": 150},
    "reason": None,
    "warnings": ["a warning"],
    "height_notes": ["A note."],
    "height_reference": "cdc",
    "adult_heights": [],
}
_BAYLEY_PINNEAU = {
    "method": "bayley-pinneau",
    "cm": 176.5,
    "range_cm": (168.1, 185.0),
    "against_target": "within",
}
_ROCHE = {"method": "roche-wainer-thissen", "cm": 167.2, "range_cm": None, "against_target": None}
_GROUPS: dict[str, dict[str, Any]] = {
    "age": {
        "chronological_age_months": 180.4,
        "age_calendar_months": 180,
        "bone_age_minus_age_months": -30.2,
    },
    "z-score": {"z_score": -2.66, "normal_range_months": (157.7, 203.1)},
    "interval": {"interval_months": (138.9, 161.0)},
    "side": {"side": "left"},
    "carpal age": {"carpal_age_months": 147.5},
    "study date": {"study_date": "2026-06-01"},
    "prior": {"prior_date": "2025-06-01", "prior_bone_age_months": 139.0},
    "rate of maturation": {"maturation_rate": 0.93},
    "height": {"height_cm": 150.0},
    "percentile": {"height_percentile": 0.8, "height_z_score": -2.4},
    "growth velocity": {"height_velocity_cm_per_year": 4.1},
    "weight": {"weight_kg": 39.0},
    "target height": {"target_height_cm": 177.5, "target_height_range_cm": (169.0, 186.0)},
    "adult height": {"adult_heights": [_BAYLEY_PINNEAU, _ROCHE]},
    "review": {"verified_by": "Doe^Jo"},
    "comment": {"comment": "A comment."},
}
_KNOWN = _ALWAYS | {name: each for group in _GROUPS.values() for name, each in group.items()}
NAMES = tuple(_KNOWN)


class TemplateError(ValueError):
    """The message names the fault, and quotes no value."""


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's own keeps a template from Python. These operators could fill the memory as well."""

    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*" and isinstance(left, int | float) and isinstance(right, int | float):
            return left * right
        raise SecurityError


def read_template(path: Path) -> str:
    """Its text, once it has worded every example."""
    try:
        text = _text_of(path)
        _check(text)
    except TemplateError as error:
        raise TemplateError(f"impression_template: {path} {error}") from None
    return text


def render(text: str, values: Mapping[str, Any]) -> str:
    written = ""
    try:
        for part in _compiled(text).generate(values):
            written += part
            if len(written) > _MOST_CHARACTERS:
                break
    except SecurityError:
        raise TemplateError("does what the sandbox forbids") from None
    except UndefinedError:
        raise TemplateError("asks for a part that a value lacks") from None
    # This is the boundary with the site's code, which can fail as any Python expression can.
    except Exception:  # noqa: BLE001
        raise TemplateError("computes with a value that is unknown or of another kind") from None
    if len(written) > _MOST_CHARACTERS:
        raise TemplateError(f"writes over {_MOST_CHARACTERS:,} characters")
    if not written.strip():
        raise TemplateError("writes nothing")
    return written


@lru_cache(maxsize=8)
def names_in(text: str) -> frozenset[str]:
    return frozenset(meta.find_undeclared_variables(_sandbox().parse(text)))


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            saved = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise TemplateError(f"cannot be read: {error.strerror}") from None
    if len(saved) > _MOST_BYTES:
        raise TemplateError(f"is over the limit of {_MOST_BYTES:,} bytes")
    is_utf16 = saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return saved.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise TemplateError("is not UTF-8 text") from None


def _check(text: str) -> None:
    try:
        if list(meta.find_referenced_templates(_sandbox().parse(text))):
            raise TemplateError("may not read another file")
        _compiled(text)
    except TemplateSyntaxError as error:
        raise TemplateError(f"has a fault in line {error.lineno}: {error.message}") from None
    except RecursionError, SyntaxError:
        raise TemplateError("is nested too deeply") from None
    if unknown := names_in(text).difference(NAMES):
        raise TemplateError(f"uses the unknown name {min(unknown)}")
    for case, values in _examples(text):
        try:
            render(text, values)
        except TemplateError as error:
            raise TemplateError(f"{error}, for {case}") from None


def _examples(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for conclusion in ("delayed", "normal", "advanced", "indeterminate"):
        yield f"a bone age that is {conclusion}", _KNOWN | {"conclusion": conclusion}
    yield "a girl's right hand", _KNOWN | {"sex": "F", "side": "right"}
    # With one group missing, a template might fairly test another, so the rest go in order.
    values = dict(_KNOWN)
    for title, group in reversed(_GROUPS.items()):
        values = values | {name: _ALWAYS.get(name) for name in group}
        yield f"a report with no {title}", values
    if "reason" in names_in(text):
        rejected = {"status": "rejected", "reason": "a reason", "height_reference": "cdc"}
        empty: dict[str, Any] = {"warnings": [], "height_notes": [], "adult_heights": []}
        yield "a rejected image", dict.fromkeys(NAMES) | rejected | empty


@lru_cache(maxsize=8)
def _compiled(text: str) -> Template:
    return _sandbox().from_string(text)


def _sandbox() -> _Sandbox:
    sandbox = _Sandbox(
        undefined=StrictUndefined,
        finalize=lambda value: _UNKNOWN if value is None else value,
    )
    sandbox.globals.clear()
    sandbox.filters["years"] = lambda months: round(abs(months)) // 12
    sandbox.filters["months"] = lambda months: round(abs(months)) % 12
    return sandbox
