"""Write our objects quickly.

Unless a dataset says that it is already in the file's encoding, pydicom looks through all that it
holds for ambiguous VRs, and does so again at each level of an SR's tree. Ours have none.
"""

from io import BytesIO
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import DataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset


def settled(dataset: Dataset) -> Dataset:
    """Marked as Explicit VR Little Endian throughout."""
    dataset.set_original_encoding(False, True, dataset._character_set)
    for element in dataset.values():
        if isinstance(element, DataElement) and element.VR == "SQ":
            for item in element.value:
                settled(item)
    return dataset


class Pattern:
    """An item that is encoded once. Each use has its elements as bytes, but for those replaced.

    Its text must be ASCII, since it is encoded without the report's character set.
    """

    def __init__(self, item: Dataset) -> None:
        content = DicomBytesIO()
        content.is_implicit_VR, content.is_little_endian = False, True
        write_dataset(content, item)
        self._elements = dict(read_dataset(BytesIO(content.getvalue()), False, True).items())

    def __call__(self, **replaced: Any) -> Dataset:
        item = Dataset(dict(self._elements))
        for keyword, value in replaced.items():
            item.pop(keyword, None)
            setattr(item, keyword, value)
        return item
