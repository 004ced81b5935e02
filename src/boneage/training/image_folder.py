"""Find the images that a table's row names."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from boneage.errors import InputError
from boneage.paths import file_exists
from boneage.tables.sheet import Row
from boneage.tables.table import Table, whole
from boneage.training.headers import Header, hands_by_accession
from boneage.training.image_index import ImageIndex


@dataclass
class ImageFolder:
    path: Path

    def find(self, table: Table, row: Row) -> list[Path]:
        """One image, or each hand of a study. Beside a report, the accession outranks an id."""
        name, accession = table.text(row, "id"), table.text(row, "accession")
        if written := table.written(row, "image"):
            return [self._at(written)]
        if accession and not ("bone_age" in table and name):
            return self._of_study(accession)
        if not name:
            raise InputError("the row names no image")
        return [self._named(name)]

    @cached_property
    def _by_name(self) -> ImageIndex:
        return ImageIndex(self.path)

    @cached_property
    def _by_accession(self) -> dict[str, dict[Path, Header]]:
        return hands_by_accession(self.path)

    def _of_study(self, accession: str) -> list[Path]:
        study = self._by_accession.get(accession.casefold())
        if not study:
            raise InputError(f"no hand radiograph below {self.path} has this accession")
        if len({header.patient for header in study.values()}) > 1:
            raise InputError("images of several patients have this accession")
        return list(study)

    def _at(self, written: str) -> Path:
        """A bare name may lie in any folder."""
        place = Path(written.replace("\\", "/"))
        stated = self.path / place
        try:
            if file_exists(stated):
                return stated
        except OSError as error:
            raise InputError(f"{stated} cannot be read: {error.strerror}") from error
        within = stated.parent if len(place.parts) > 1 else None
        if image := self._by_name.find(whole(place.name), within):
            return image
        raise InputError(f"there is no file {stated}")

    def _named(self, name: str) -> Path:
        if "/" in name or "\\" in name:
            return self._at(name)
        if image := self._by_name.find(name):
            return image
        raise InputError(f"there is no image named {name!r} below {self.path}; see --images")
