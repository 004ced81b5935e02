"""DICOM in and out: receive, select, read pixels, write the reports, send."""
