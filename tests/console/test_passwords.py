import hashlib

from boneage.console.accounts import Accounts
from boneage.console.roles import Role
from boneage.store.tables import Account

PASSWORD = "correct horse café"


def stored(store):
    with store.reading() as session:
        return session.get(Account, "ada").password


def test_a_password_of_version_0_1_0_opens_and_is_hashed_anew(store):
    accounts = Accounts(store)
    accounts.add("ada", Role.ADMINISTRATOR, "Ada", lambda: PASSWORD)
    assert stored(store).startswith("$argon2id$v=19$m=19456,t=2,p=1$")
    digest = hashlib.scrypt(PASSWORD.encode(), salt=b"\xab" * 16, n=2**14, r=8, p=5)
    old = f"{'ab' * 16}${digest.hex()}"
    with store.writing() as session:
        session.get(Account, "ada").password = old
    assert (accounts.log_in("ada", "another password"), stored(store)) == (None, old)
    assert accounts.log_in("ada", PASSWORD)
    new = stored(store)
    assert new.startswith("$argon2id$")
    assert accounts.log_in("ada", "correct horse cafe\u0301")
    assert (accounts.log_in("ada", "another password"), stored(store)) == (None, new)
    assert accounts.log_in("nobody", PASSWORD) is None
