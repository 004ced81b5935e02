import pydicom
import pytest


@pytest.fixture
def as_in_production(monkeypatch):
    """pydicom warns of an irregular value there, and does not refuse it."""
    monkeypatch.setattr(pydicom.config.settings, "reading_validation_mode", pydicom.config.WARN)
    monkeypatch.setattr(pydicom.config.settings, "writing_validation_mode", pydicom.config.RAISE)
