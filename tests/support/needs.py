"""What a test needs from the machine. Without it the test skips, and says how to get it."""

import os
import shutil
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program(name, package):
    folders = [
        # pynetdicom installs scripts with the names of DCMTK's tools.
        *(each for each in os.get_exec_path() if each != sysconfig.get_path("scripts")),
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        pytest.skip(f"needs {name}: apt-get install {package}")
    return found


def shared_data():
    folder = Path(os.environ.get("SHARED_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "rsna" / "val.csv").exists():
        pytest.skip("needs real radiographs: set SHARED_DATA as docs/development.md describes")
    return folder
