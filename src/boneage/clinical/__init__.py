"""What a result is and means. Nothing here knows of pixels, DICOM or SQL."""
