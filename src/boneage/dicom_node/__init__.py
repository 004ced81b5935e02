"""DICOM on the network, and nothing else."""
