"""Manifests, the training loop, calibration and evaluation."""
