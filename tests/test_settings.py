import re

import pytest
from support.needs import ROOT

from boneage.errors import InputError
from boneage.settings import Settings, load_settings


def test_options_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    file = tmp_path / "site.toml"
    file.write_text('\ufeffport = 1\nae_title = "FILE"\nworkers = 3\ndata_dir = "kept"\n')
    monkeypatch.setenv("BONEAGE_CONFIG", str(file))
    monkeypatch.setenv("BONEAGE_PORT", "2")
    monkeypatch.setenv("BONEAGE_AE_TITLE", "VARIABLE")
    monkeypatch.setenv("BONEAGE_DESTINATIONS", "A@pacs.example:104, B@[::1]:4242")
    settings = load_settings(port=3, workers=None, destinations=[])
    assert (settings.port, settings.ae_title, settings.workers) == (3, "VARIABLE", 3)
    assert settings.destinations == ("A@pacs.example:104", "B@::1:4242")
    assert settings.data_dir == tmp_path / "kept"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("destination = []", "did you mean destinations"),
        ("port = 'many'", "port"),
        ("ae_title = 'SEVENTEEN_LETTERS'", "1 to 16"),
        ("database_url = 'mysql://me:SECRET@db'", "postgresql://"),
        ("database_url = 'postgresql://me:SECRET/@db'", "percent-encoding"),
        ("character_sets = {PACS = 'latin1'}", "ISO_IR 100"),
        ("port 104", "line 1"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, line, cause):
    (tmp_path / "site.toml").write_text(line)
    with pytest.raises(InputError, match=cause) as raised:
        load_settings(tmp_path / "site.toml")
    assert "SECRET" not in str(raised.value)


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("BONEAGE_BROKER", "redis://localhost")
    with pytest.raises(InputError, match="did you mean BONEAGE_BROKER_URL"):
        load_settings()


def test_the_manual_lists_exactly_the_settings():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE)) == set(Settings.model_fields)
