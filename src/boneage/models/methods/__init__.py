"""The methods. Each folder here holds one as `METHOD`, and gives it its name.

A folder has `method` (settings and prediction), `network` and `recipe`. A method may also be a
single module, which then overrides `build` and may hold a `RECIPE`.
"""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from pydantic import ValidationError

from boneage.errors import InputError, explain
from boneage.models.bundle import Card
from boneage.models.method import Method

if TYPE_CHECKING:
    from boneage.models.recipe import Recipe


def method_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def method_named(name: str, preset: str, changes: Mapping[str, object] | None = None) -> Method:
    kind: type[Method] = _module_of(name).METHOD
    presets: dict[str, Mapping[str, object]] = {"compact": {}}
    presets |= {"paper": kind.PAPER} if kind.PAPER else {}
    if preset not in presets:
        raise InputError(
            f"the method {name} has no preset {preset!r}, only {' and '.join(presets)}"
        )
    try:
        return kind.model_validate({**presets[preset], **(changes or {})})
    except ValidationError as error:
        known = ", ".join(key for key in kind.model_fields if key not in kind.RETIRED)
        raise InputError(f"{explain(error)}. The method {name} has the settings {known}") from error


def method_of(card: Card) -> Method:
    unstated = _module_of(card.method).METHOD.UNSTATED
    settings = {**unstated, **card.preprocessing, "backbone": card.backbone}
    return method_named(card.method, card.preset, settings)


def recipe_for(name: str) -> Recipe:
    """The method's own, or else the default stages. This imports torch."""
    from boneage.models.recipe import Recipe, default_stages

    module = _module_of(name)
    is_folder = hasattr(module, "__path__")
    if is_folder and find_spec(".recipe", module.__name__):
        module = import_module(".recipe", module.__name__)
    return getattr(module, "RECIPE", Recipe(default_stages))


def _module_of(name: str) -> ModuleType:
    if name not in method_names():
        raise InputError(f"there is no method {name!r}; choose from: {', '.join(method_names())}")
    return import_module(f"{__name__}.{name.replace('-', '_')}")
