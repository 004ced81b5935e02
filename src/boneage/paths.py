"""Whether a file is there, for callers to whom "no" means that it is missing."""

import stat
from pathlib import Path


def file_exists(path: Path) -> bool:
    """`Path.is_file` also says no where it may not look. This raises that `OSError`."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False
