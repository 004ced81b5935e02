import json
import subprocess
import sys

import pytest
from support.images import hand, saved

import boneage
from boneage.cli.research import export_monai
from boneage.errors import InputError

pytestmark = pytest.mark.torch


def test_monai_runs_an_exported_bundle_and_gives_our_age(tmp_path):
    method = "rbfcl"  # It has several networks, and plain arrays.
    image, out = saved(hand(), tmp_path / "hand.dcm"), tmp_path / "exported"
    export_monai(out, method)
    words = ["--config_file", out / "configs/inference.json", "--bundle_root", out]
    command = [sys.executable, "-m", "monai.bundle", "run", *words, "--image", image, "--sex", "F"]
    theirs = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    ours = boneage.assess(image, sex="F", method=method)
    assert theirs["bone_age_months"] == pytest.approx(ours.bone_age_months, abs=0.11)
    assert (theirs["method"], theirs["model_version"]) == (method, ours.model_version)
    with pytest.raises(InputError, match="not empty"):
        export_monai(out, method)
