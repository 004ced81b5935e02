"""Hash passwords with Argon2id, whose hashes state their own cost."""

import hashlib
import secrets
import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

# One of OWASP's settings. The library's own takes 64 MiB, in the process that also receives images.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_ONE_AT_A_TIME = threading.Lock()


def hashed(password: str) -> str:
    with _ONE_AT_A_TIME:
        return _HASHER.hash(_normalised(password))


def matches(password: str, stored: str | None) -> bool:
    """It takes as long where there is no hash, so that the time does not show who has a login."""
    if not stored:
        hashed(password)
        return False
    with _ONE_AT_A_TIME:
        if _is_scrypt(stored):
            return _matches_scrypt(_normalised(password), stored)
        try:
            return _HASHER.verify(stored, _normalised(password))
        except VerificationError, InvalidHashError:
            return False


def is_outdated(stored: str) -> bool:
    return _is_scrypt(stored) or _HASHER.check_needs_rehash(stored)


def _normalised(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode()


def _is_scrypt(stored: str) -> bool:
    """Version 0.1.0 stored SALT$HASH, in hexadecimal."""
    return not stored.startswith("$")


def _matches_scrypt(password: bytes, stored: str) -> bool:
    salt, _, expected = stored.partition("$")
    found = hashlib.scrypt(password, salt=bytes.fromhex(salt), n=2**14, r=8, p=5)
    return secrets.compare_digest(found.hex(), expected)
