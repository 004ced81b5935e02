"""What an account may do. Everyone with a password may look, and assess an upload."""

from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    RADIOLOGIST = "radiologist"
    ADMINISTRATOR = "administrator"
    PROGRAM = "program"  # It has a token and no password.

    @property
    def verifies(self) -> bool:
        return self == Role.RADIOLOGIST

    @property
    def operates(self) -> bool:
        """Retries, resends and exports."""
        return self in (Role.RADIOLOGIST, Role.ADMINISTRATOR)

    @property
    def audits(self) -> bool:
        return self == Role.ADMINISTRATOR
