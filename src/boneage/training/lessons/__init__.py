"""How each method is taught. A method without a module here gets `plain_lesson`."""

from importlib import import_module
from importlib.util import find_spec

from boneage.training.lesson import Lesson, plain_lesson


def lesson_for(method: str) -> Lesson:
    module = f"{__name__}.{method.replace('-', '_')}"
    lesson: Lesson = import_module(module).LESSON if find_spec(module) else Lesson(plain_lesson)
    return lesson
