import re
from importlib.metadata import distribution

from packaging.requirements import Requirement


def installed_with(name, extras=("",), seen=None):
    seen = {} if seen is None else seen
    if (name.lower(), extras) not in seen:
        seen[name.lower(), extras] = package = distribution(name)
        for needed in map(Requirement, package.requires or []):
            if not needed.marker or any(needed.marker.evaluate({"extra": each}) for each in extras):
                installed_with(needed.name, ("", *sorted(needed.extras)), seen)
    return seen.values()


def is_gpl(package):
    fields = package.metadata
    named = [fields.get("License-Expression", ""), fields.get("License", "")[:80]]
    classified = [each for each in fields.get_all("Classifier", []) if each.startswith("License")]
    return any(re.search(r"\bA?GPL|GNU General Public", each) for each in named + classified)


def test_nothing_installed_by_default_is_under_the_gpl():
    packages = {package.name.lower(): package for package in installed_with("boneage")}
    assert "pydicom" in packages
    assert "pylibjpeg-libjpeg" not in packages
    assert [name for name, package in packages.items() if is_gpl(package)] == []
