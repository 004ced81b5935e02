"""Skeletal age from a child's hand radiograph."""

from boneage.api import assess
from boneage.clinical.assessment import Assessment, Region
from boneage.errors import InputError

__all__ = ["Assessment", "InputError", "Region", "assess"]
