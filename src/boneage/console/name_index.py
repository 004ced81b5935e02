"""Find images by any part of a name, an ID or an accession number.

No index that both databases have serves that, and either takes ten times as long to read the texts
as a search in memory does. An image's text never changes, and images are numbered as they come.
"""

import threading
from collections.abc import Iterator, Sequence

from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session

from boneage.store.tables import Image

_BLOCK_IMAGES = 2000


class NameIndex:
    """Each block has a line for each of its images: the text, a tab, and the image's number."""

    def __init__(self) -> None:
        self._blocks: list[str] = []
        self._turn = threading.Lock()

    def catch_up(self, session: Session) -> list[str]:
        """Gives every block. The last is still growing, and is not kept."""
        line = Image.search_text + "\t" + cast(Image.id, Text) + "\n"
        lines = func.aggregate_strings(line, "")
        newest = session.scalar(select(func.max(Image.id))) or 0
        with self._turn:
            while True:
                first = len(self._blocks) * _BLOCK_IMAGES + 1
                last = first + _BLOCK_IMAGES - 1
                block = session.scalar(select(lines).where(Image.id.between(first, last))) or ""
                if last > newest:
                    return [*self._blocks, block]
                self._blocks.append(block)

    def images(self, session: Session, words: Sequence[str], top: int) -> Iterator[int]:
        """The numbers, from `top` downwards, of those whose text holds every word."""
        longest = max(words, key=len)
        for block in reversed(self.catch_up(session)[: (top - 1) // _BLOCK_IMAGES + 1]):
            if longest in block:
                found = (each for each in _matches(block, words) if each <= top)
                yield from sorted(found, reverse=True)


def _matches(block: str, words: Sequence[str]) -> Iterator[int]:
    rarest, end = min(words, key=block.count), 0
    while (at := block.find(rarest, end)) >= 0:
        end = block.index("\n", at)
        text, _, number = block[block.rfind("\n", 0, at) + 1 : end].partition("\t")
        if all(word in text for word in words):
            yield int(number)
