"""The Python interface. Importing it loads no NumPy, pydicom or model."""

from boneage.api.calls import assess, assess_many
from boneage.api.result import Result

__all__ = ["Result", "assess", "assess_many"]
