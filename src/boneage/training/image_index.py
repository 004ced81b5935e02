"""Find an image by the name that a table gives it."""

import filecmp
import unicodedata
from collections import defaultdict
from pathlib import Path

from boneage.errors import InputError
from boneage.imaging.suffixes import without_suffix


class ImageIndex:
    """The files below a folder, by their whole names, their stems, and their stems read loosely."""

    def __init__(self, folder: Path) -> None:
        self._names: dict[str, list[Path]] = defaultdict(list)
        self._stems: dict[str, list[Path]] = defaultdict(list)
        self._loose: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            stem = without_suffix(file.name)
            if stem != file.name:
                self._names[file.name].append(file)
            self._stems[stem].append(file)
            self._loose[_loosely(stem)].append(file)

    def find(self, name: str, within: Path | None = None) -> Path | None:
        """The closest match, in one folder or in any. Two that are as close are not guessed at."""
        stem = without_suffix(name)
        for matches in (self._names[name], self._stems[stem], self._loose[_loosely(stem)]):
            if name and (found := [each for each in matches if within in (None, each.parent)]):
                return _only(found)
        return None


def _loosely(stem: str) -> str:
    """A spreadsheet drops the zeros that lead a number, and Windows disregards case."""
    return unicodedata.normalize("NFKC", stem).casefold().lstrip("0") or "0"


def _only(candidates: list[Path]) -> Path:
    """Some downloads hold each image twice, which is harmless while the copies agree."""
    first, *others = candidates
    for other in others:
        if not filecmp.cmp(first, other, shallow=False):
            raise InputError(f"both {first} and {other} could be meant; choose with --images")
    return first
