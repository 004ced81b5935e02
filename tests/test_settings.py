import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.needs import ROOT

from boneage.delivery.registry import SENDERS, sender_for
from boneage.errors import InputError
from boneage.settings import Settings, load_settings
from boneage.settings.address import Endpoint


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
        ("character_sets = {PACS = '\\ISO 2022 IR 58'}", "use 'GB18030'"),
        ("log_level = 'loud'", "'INFO', 'WARNING' or 'ERROR'"),
        ("bone_age_terms = ['*']", "no letter or digit"),
        ("destinations = ['tls://pacs:104']", "AET@HOST:PORT"),
        ("port 104", "line 1"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, line, cause):
    (tmp_path / "site.toml").write_text(line)
    with pytest.raises(InputError, match=cause) as raised:
        load_settings(tmp_path / "site.toml")
    assert "SECRET" not in str(raised.value)


CLEAN = {
    "log_level": "INFO",
    "log_format": "json",
    "sr_class": "comprehensive-3d",
    "extra_outputs": "pdf,fhir",
    "method": "four-region",
    "device": "cuda:0",
    "tls": "true",
}


@given(st.data())
def test_a_choice_is_read_in_any_case_and_among_spaces(data):
    def typed(word):
        letters = [data.draw(st.sampled_from([each.lower(), each.upper()])) for each in word]
        spaces = st.text(" \t\u00a0", max_size=2)
        return data.draw(spaces) + "".join(letters) + data.draw(spaces)

    assert load_settings(**{k: typed(v) for k, v in CLEAN.items()}) == load_settings(**CLEAN)


def test_schemes_character_sets_and_keywords_are_read_in_any_case(tmp_path):
    (tmp_path / "site.toml").write_text("""
        destinations = [" TLS://Pacs@pacs:104", "FHIR+HTTPS://ehr/R4 "]
        character_sets = { Pacs = " iso_ir  100" }
        broker_url = " REDIS://:Word@localhost"
        rules = [{ name = "a", method = "MAAL", header = { studydescription = "*" } }]
    """)
    settings = load_settings(tmp_path / "site.toml")
    assert settings.destinations == ("tls://Pacs@pacs:104", "fhir+https://ehr/R4")
    assert settings.character_sets == {"Pacs": "ISO_IR 100"}
    assert settings.broker_url.get_secret_value() == "redis://:Word@localhost"
    assert (settings.rules[0].method, *settings.rules[0].header) == ("maal", "StudyDescription")


def test_full_width_letters_and_no_break_spaces_are_plain_ones():
    rule = {"name": "a", "header": {"StudyDescription": "bone\u00a0age*"}}
    settings = load_settings(log_level="\uff49\uff4e\uff46\uff4f", rules=[rule])
    assert settings.log_level == "INFO"
    assert settings.rules[0].holds(lambda _: "Bone age left", None, None)


def test_a_protocol_is_one_line_of_the_registry(monkeypatch):
    settings = load_settings(destinations=["pigeons://loft:7"])
    with pytest.raises(InputError, match="nothing can be sent to pigeons://loft:7"):
        sender_for(settings, *settings.destinations)
    monkeypatch.setitem(SENDERS, "pigeon", lambda _, address: address)
    assert sender_for(settings, *settings.destinations) == Endpoint("pigeon", "loft", 7, tls=True)


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("BONEAGE_BROKER", "redis://localhost")
    with pytest.raises(InputError, match="did you mean BONEAGE_BROKER_URL"):
        load_settings()


def test_the_manual_lists_exactly_the_settings():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE)) == set(Settings.model_fields)
