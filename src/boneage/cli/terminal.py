"""Results go to standard output; progress and complaints to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: object) -> str:
    """A file name or a header may hold escape codes, or bytes that are no text."""
    return "".join(each if each.isprintable() or each == "\n" else "?" for each in str(text))


def say(text: str) -> None:
    print(printable(text), flush=True)


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    remark(f"Error: {text}")


def say_json(record: object) -> None:
    print(json.dumps(record), flush=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or shortened, so that a UID can be copied."""
    table = [headings, *([printable("" if cell is None else cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def progress_bars() -> Progress:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True, log_path=False, log_time_format="%X")
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        # Rich would otherwise divert piped results to the terminal.
        redirect_stdout=sys.stdout.isatty(),
    )
