"""`boneage users`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, prompt

from boneage.cli import options
from boneage.cli.terminal import remark, say, say_json, say_table
from boneage.console.roles import Role

if TYPE_CHECKING:
    from boneage.console.accounts import Accounts

app = Typer(no_args_is_help=True, help="Say who may use the console and the HTTP API.")
Login = Annotated[str, Argument(metavar="LOGIN")]


@app.command()
def add(
    login: Login,
    role: Annotated[Role, Option(case_sensitive=False, help="What the account may do.")],
    name: Annotated[
        str | None, Option(metavar="'FAMILY, GIVEN'", help="As a verified report shows it.")
    ] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    accounts = _open(config, data_dir, create=True)
    accounts.add(login, role, name or login, None if role == Role.PROGRAM else _new_password())
    say(f"Added {login} as {role}, in {accounts.store.address.data_dir}.")


@app.command()
def password(login: Login, data_dir: options.DataDir = None, config: options.Config = None) -> None:
    """Give an account a new password, which ends its sessions."""
    _open(config, data_dir).set_password(login, _new_password())
    say(f"Changed the password of {login}.")


@app.command()
def token(login: Login, data_dir: options.DataDir = None, config: options.Config = None) -> None:
    """Print a new API token for an account, which ends its former one."""
    say(_open(config, data_dir).new_token(login))
    remark("It is shown only this once.")


@app.command()
def remove(login: Login, data_dir: options.DataDir = None, config: options.Config = None) -> None:
    """Remove an account, with its sessions and token. Its record of access stays."""
    _open(config, data_dir).remove(login)
    say(f"Removed {login}.")


@app.command("list")
def list_(data_dir: options.DataDir = None, config: options.Config = None) -> None:
    """List the accounts."""
    users = _open(config, data_dir).users()
    say_table(("Login", "Role", "Name"), ((each.login, each.role, each.name) for each in users))


@app.command()
def audit(
    login: Annotated[str | None, Option(metavar="LOGIN", help="Only this account's.")] = None,
    job: Annotated[
        int | None, Option(min=1, max=2**31 - 1, metavar="N", help="Only on its image.")
    ] = None,
    patient: Annotated[str, Option(metavar="ID", help="Only on this patient's images.")] = "",
    accession: Annotated[str, Option(metavar="A", help="Only on this order's images.")] = "",
    since: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="From this local day.")] = None,
    until: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="To the end of this one.")
    ] = None,
    limit: Annotated[int, Option(min=1, max=1_000_000, metavar="N", help="At most so many.")] = 100,
    as_json: options.Json = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """List who viewed or changed what, the newest first."""
    from boneage.clinical.subject import parse_date
    from boneage.console.audit import Question, answer

    days = parse_date(since, "--since"), parse_date(until, "--until")
    question = Question(login or "", job, patient, accession, *days)
    found = answer(_open(config, data_dir).store, question, limit + 1)
    rows = [
        (f"{each.at:%Y-%m-%dT%H:%M:%SZ}", each.login, each.job_id, each.action, each.shown)
        for each in found[:limit]
    ]
    if as_json:
        for row in rows:
            say_json(dict(zip(("at", "login", "job", "action", "shown"), row, strict=True)))
    else:
        lines = ((*row, ", ".join(map(str, shown))) for *row, shown in rows)
        say_table(("At", "Login", "Job", "Action", "Jobs shown"), lines)
    if len(found) > limit:
        remark(f"There are more than these {limit}; raise --limit to see them.")


def _open(config: Path | None, data_dir: Path | None, *, create: bool = False) -> Accounts:
    from boneage.console.accounts import Accounts
    from boneage.settings import load_settings
    from boneage.store.database import ready_store

    return Accounts(ready_store(load_settings(config, data_dir=data_dir), create=create))


def _new_password() -> Callable[[], str]:
    """Asked for only once the rest of the command is known to be right."""
    if sys.stdin.isatty():
        return lambda: str(prompt("Password", hide_input=True, confirmation_prompt=True))
    return lambda: sys.stdin.readline().rstrip("\r\n")
