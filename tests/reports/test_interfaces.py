"""The heights and a site's choices reach the report from the command and from Python."""

import csv
import json
import subprocess
import sys

import pytest
from support.images import hand, saved

import boneage

CHILD = {"age_months": 126, "height_cm": 141, "mother_cm": 165, "father_cm": 178}
CHOICES = {"height_reference": "WHO", "height_units": "feet-inches"}


def test_the_command_and_python_give_the_same_growth_report(tmp_path):
    image = saved(hand(PatientWeight="33"), tmp_path / "hand.dcm")
    template, config, table = (tmp_path / name for name in ("a.txt", "a.toml", "a.csv"))
    template.write_text("Taille cible : {{ target_height_cm }}", encoding="utf-8")
    chosen = CHOICES | {"impression_template": "a.txt"}
    config.write_text("".join(f"{name} = '{each}'\n" for name, each in chosen.items()))
    options = [f"--{name.replace('_', '-')}={each}" for name, each in CHILD.items()]
    command = [sys.executable, "-m", "boneage", "assess", image, "--json", *options]
    record = json.loads(subprocess.check_output([*command, "--config", config, "--csv", table]))
    result = boneage.assess(image, **CHILD, **CHOICES, impression_template=template)
    assert record == json.loads(json.dumps(result.as_dict()))
    assert result.impression.startswith("Taille cible : 178.0")
    assert (result.height_reference, result.height_units) == ("who", "feet-inches")
    with table.open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert float(row["roche_wainer_thissen_cm"]) == result.adult_heights[1].cm
    assert (row["target_height_low_cm"], row["weight_kg"]) == ("169.5", "33.0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"height_reference": "uk"}, "height_reference: .*'cdc' or 'who'"),
        ({"height_units": 1}, "height_units must be text"),
        ({"impression_template": "absent.txt"}, "impression_template: .*cannot be read"),
        ({"weight_kg": "70 lb"}, "the weight in kilograms"),
        ({"mother_cm": 0}, "the mother's height must be more than 0"),
        ({"age_months": float("nan")}, "the age in months"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(boneage.InputError, match=cause):
        boneage.assess("hand.dcm", **arguments)
