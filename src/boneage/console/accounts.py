"""Accounts, their passwords, and the passes by which a browser or a program is known."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from boneage.console import passwords
from boneage.console.roles import Role
from boneage.errors import InputError
from boneage.store.accesses import COMMAND_LINE
from boneage.store.database import Store
from boneage.store.tables import Access, Account, Pass, now

LOGIN = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_LEAST_PASSWORD, _MOST_PASSWORD = 12, 1024
_IDLE, _LONGEST_SESSION = timedelta(minutes=30), timedelta(hours=12)
_TOUCH = timedelta(minutes=1)


@dataclass(frozen=True)
class User:
    login: str
    name: str
    role: Role

    @classmethod
    def of(cls, account: Account) -> User:
        return cls(account.login, account.name, Role(account.role))


@dataclass(frozen=True)
class Accounts:
    store: Store

    def add(self, login: str, role: Role, name: str, password: Callable[[], str] | None) -> None:
        if not LOGIN.fullmatch(login := login.lower()):
            raise InputError("a login has up to 64 ASCII letters, digits and the marks . _ @ -")
        account = Account(login=login, role=role, name=_person_name(name))
        account.password = _stored(password()) if password else None
        with self.store.writing() as session:
            if session.get(Account, login):
                raise InputError(f"the account {login} exists already")
            session.add(account)
            session.add(Access(login=COMMAND_LINE, action=f"added {login} as {role}"))

    def set_password(self, login: str, password: Callable[[], str]) -> None:
        with self.store.reading() as session:
            _check_has_password(_account(session, login))
        self._store_password(login, _stored(password()), by=COMMAND_LINE)

    def change_password(self, login: str, old: str, new: str, keep_session: str) -> None:
        """By its holder. Every session ends but the one with that secret."""
        with self.store.reading() as session:
            account = _account(session, login)
        _check_has_password(account)
        if not passwords.matches(old, account.password):
            with self.store.writing() as session:
                session.add(Access(login=login, action="gave a wrong password"))
            raise InputError("the present password is wrong")
        self._store_password(login, _stored(new), by=login, keep_session=keep_session)

    def _store_password(self, login: str, stored: str, by: str, keep_session: str = "") -> None:
        with self.store.writing() as session:
            account = _account(session, login)
            account.password = stored
            sessions = delete(Pass).where(Pass.login == account.login, Pass.used_at.is_not(None))
            session.execute(sessions.where(Pass.digest != _digest(keep_session)))
            session.add(Access(login=by, action=f"set {account.login}'s password"))

    def new_token(self, login: str) -> str:
        with self.store.writing() as session:
            login = _account(session, login).login
            session.execute(delete(Pass).where(Pass.login == login, Pass.used_at.is_(None)))
            session.add(Pass(digest=_digest(token := secrets.token_hex(32)), login=login))
            session.add(Access(login=COMMAND_LINE, action=f"gave {login} a token"))
        return token

    def remove(self, login: str) -> None:
        with self.store.writing() as session:
            account = _account(session, login)
            session.execute(delete(Pass).where(Pass.login == account.login))
            session.delete(account)
            session.add(Access(login=COMMAND_LINE, action=f"removed {account.login}"))

    def users(self) -> list[User]:
        with self.store.reading() as session:
            return [*map(User.of, session.scalars(select(Account).order_by(Account.login)))]

    def log_in(self, login: str, password: str) -> str | None:
        """A session's secret. It takes as long for a login that does not exist."""
        with self.store.reading() as session:
            account = session.get(Account, login) if LOGIN.fullmatch(login) else None
        stored = account.password if account else None
        right = passwords.matches(password, stored)
        # What was typed as an unknown login may be a password.
        if account is None:
            return None
        if right and stored and passwords.is_outdated(stored):
            self._rehash(login, stored, passwords.hashed(password))
        with self.store.writing() as session:
            if right:
                return _new_session(session, login, "logged in")
            session.add(Access(login=login, action="gave a wrong password"))
        return None

    def sign_on(self, subject: str, username: str, name: str, role: Role | None) -> str | None:
        """For someone whom the OpenID provider vouches for. Without a role, access ends."""
        with self.store.writing() as session:
            account = session.scalar(select(Account).where(Account.subject == subject))
            login = account.login if account else _free_login(session, username, subject)
            if role is None:
                session.execute(delete(Pass).where(Pass.login == login))
                session.add(Access(login=login, action="was refused, having no role"))
                return None
            session.merge(Account(login=login, subject=subject, name=_person_name(name), role=role))
            session.flush()
            return _new_session(session, login, f"signed on as {role}")

    def _rehash(self, login: str, old: str, new: str) -> None:
        """Unless the password has been changed meanwhile."""
        unchanged = update(Account).where(Account.login == login, Account.password == old)
        with self.store.writing() as session:
            session.execute(unchanged.values(password=new))

    def log_out(self, secret: str) -> None:
        with self.store.writing() as session:
            session.execute(delete(Pass).where(Pass.digest == _digest(secret)))

    def holder(self, secret: str, *, token: bool) -> User | None:
        """A token opens no page, and a session no API."""
        mine = Pass.digest == _digest(secret)
        alive = (Pass.used_at > now() - _IDLE) & (Pass.issued_at > now() - _LONGEST_SESSION)
        query = select(Account, Pass.used_at).join(Pass)
        with self.store.reading() as session:
            found = session.execute(query.where(mine, Pass.used_at.is_(None) if token else alive))
            account, used_at = found.first() or (None, None)
        if used_at and now() - used_at > _TOUCH:
            with self.store.writing() as session:
                session.execute(update(Pass).where(mine).values(used_at=now()))
        return User.of(account) if account else None


def _new_session(session: Session, login: str, action: str) -> str:
    secret = secrets.token_hex(32)
    session.add(Access(login=login, action=action))
    session.execute(delete(Pass).where(Pass.used_at < now() - _IDLE))
    session.add(Pass(digest=_digest(secret), login=login, used_at=now()))
    return secret


def _free_login(session: Session, username: str, subject: str) -> str:
    """No local login has a colon, so a provider's user can never take one over."""
    login = f"sso:{re.sub(r'[^a-z0-9._@-]', '', username.lower())[:48]}"
    taken = login == "sso:" or session.get(Account, login) is not None
    return f"{login}-{_digest(subject)[:8]}" if taken else login


def _check_has_password(account: Account) -> None:
    if account.role == Role.PROGRAM:
        raise InputError(f"{account.login} is a program, which has a token and no password")
    if account.subject:
        raise InputError(f"{account.login} uses single sign-on, and has no password here")


def _account(session: Session, login: str) -> Account:
    if account := session.get(Account, login.lower()):
        return account
    raise InputError(f"there is no account {login}")


def _person_name(typed: str) -> str:
    name = "^".join(part.strip() for part in typed.split(",", 1))
    if not (0 < len(name.encode()) <= 64 and name.isprintable()) or re.search(
        r"[\\=]|(\^.*){5}", name
    ):
        raise InputError("a name has 1 to 64 bytes, and no \\ or =")
    return name


def _stored(password: str) -> str:
    if not _LEAST_PASSWORD <= len(password) <= _MOST_PASSWORD:
        raise InputError(f"a password has {_LEAST_PASSWORD} to {_MOST_PASSWORD} characters")
    return passwords.hashed(password)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
