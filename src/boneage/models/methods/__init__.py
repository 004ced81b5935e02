"""The methods. Each module here holds one as `METHOD`, and gives it its name."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module

from pydantic import ValidationError

from boneage.errors import InputError, explain
from boneage.models.bundle import Card
from boneage.models.method import Method


def method_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def method_named(name: str, preset: str, changes: Mapping[str, object] | None = None) -> Method:
    if name not in method_names():
        raise InputError(f"there is no method {name!r}; choose from: {', '.join(method_names())}")
    kind: type[Method] = import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    presets: dict[str, Mapping[str, object]] = {"compact": {}}
    presets |= {"paper": kind.PAPER} if kind.PAPER else {}
    if preset not in presets:
        raise InputError(
            f"the method {name} has no preset {preset!r}, only {' and '.join(presets)}"
        )
    try:
        return kind.model_validate({**presets[preset], **(changes or {})})
    except ValidationError as error:
        known = ", ".join(kind.model_fields)
        raise InputError(f"{explain(error)}. The method {name} has the settings {known}") from error


def method_of(card: Card) -> Method:
    return method_named(card.method, card.preset, {**card.preprocessing, "backbone": card.backbone})
