"""Skeletal age from a child's hand radiograph."""

from boneage.api import Result, assess, assess_many
from boneage.clinical.assessment import Assessment, Region
from boneage.errors import InputError

__all__ = ["Assessment", "InputError", "Region", "Result", "assess", "assess_many"]
