"""A patient's disc, as a hospital burns it."""

from pydicom import Dataset, FileMetaDataset, uid

from support.compression import picture
from support.images import hand_pixels, saved


def disc(folder, *images):
    """With an index, a viewer and a preview. An object without pixels is listed as a report."""
    index = Dataset()
    index.file_meta = FileMetaDataset()
    index.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    index.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    index.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    index.DirectoryRecordSequence = [Dataset()]
    index.DirectoryRecordSequence[0].DirectoryRecordType = "PATIENT"
    for number, image in enumerate(images):
        saved(image, folder / "DICOM" / f"IM{number}")
        record = Dataset()
        record.DirectoryRecordType = "IMAGE" if "PixelData" in image else "SR DOCUMENT"
        record.ReferencedFileID = ["DICOM", f"IM{number}"]
        index.DirectoryRecordSequence.append(record)
    index.save_as(folder / "DICOMDIR", enforce_file_format=True)
    (folder / "VIEWER").mkdir()
    (folder / "AUTORUN.INF").write_text("[autorun]")
    (folder / "VIEWER" / "LICENSE").write_text("All rights reserved")
    (folder / "VIEWER" / "PREVIEW.JPG").write_bytes(picture(hand_pixels(8), "JPEG"))
    return folder
