"""What can be checked of deploy/ without a container engine."""

import re
import shlex
import subprocess
from configparser import ConfigParser

import pytest
import typer.main
import yaml
from support.needs import ROOT, program

from boneage.cli import app
from boneage.service import peers
from boneage.settings import load_settings

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
OURS = [name for name, service in COMPOSE.items() if "build" in service]


def parse(words):
    """Fails on a command or an option that we do not have."""
    return typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:]).params


@pytest.mark.parametrize("file", sorted(DEPLOY.glob("*.toml")), ids=lambda file: file.name)
def test_the_example_settings_can_start_a_node(file):
    settings = load_settings(file)
    peers.check_titles(settings)
    assert "PACS" in peers.listening(settings).allowed_callers


@pytest.mark.parametrize("name", OURS)
def test_each_of_our_services_has_valid_settings_and_an_unprivileged_image(name, monkeypatch):
    service = COMPOSE[name]
    for variable, value in service["environment"].items():
        monkeypatch.setenv(variable, re.sub(r"\$\{.*?\}", "chosen", value))
    settings = load_settings(parse(service["command"])["config"])
    peers.listening(settings)
    assert settings.broker_url.get_secret_value() == "redis://:chosen@redis:6379/0"
    stage = (DEPLOY / "Dockerfile").read_text().split(f" AS {service['build']['target']}\n")[1]
    assert "\nUSER boneage\n" in f"\n{stage}".split("\nFROM")[0]


def test_no_password_has_a_default_and_no_port_is_open_to_the_network():
    uses = re.findall(r"\$\{\w+_PASSWORD(..)", (DEPLOY / "compose.yaml").read_text())
    assert set(uses) == {":?"}
    ports = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("file", sorted(DEPLOY.glob("systemd/*")), ids=lambda file: file.name)
def test_each_unit_runs_a_real_command_as_its_own_user(file):
    unit = ConfigParser(interpolation=None)
    unit.read(file)
    assert "device" in parse(shlex.split(unit["Service"]["ExecStart"])[1:])
    assert unit["Service"]["User"] == "boneage"
    assert "StateDirectory" not in unit["Service"]


def test_the_manual_and_the_images_give_the_user_the_same_number():
    files = (ROOT / "docs" / "deployment.md", DEPLOY / "Dockerfile")
    assert [re.findall(r"useradd --uid (\d+)", file.read_text()) for file in files] == [
        ["10001"]
    ] * 2


ALERTS = DEPLOY / "prometheus" / "alerts.yaml"
# For each alert, its series and a value that is well and one that is not.
SERIES = {
    "BoneageDown": ('up{job="boneage"}', 1, 0),
    "BoneageStudiesWaiting": ("boneage_oldest_live_job_seconds", 20, 400),
    "BoneageResultsWaiting": ("boneage_oldest_live_delivery_seconds", 20, 400),
    "BoneageJobsFailed": ("boneage_jobs_failed", 0, 1),
    "BoneageDeliveriesRefused": ("boneage_deliveries_refused", 0, 1),
    "BoneageReportsDisputed": ("boneage_reports_disputed", 0, 1),
    "BoneageWithdrawalUntold": ("boneage_deliveries_withdrawn", 4, 6),
    "BoneageDiskLow": ("boneage_free_disk_bytes", 2**33, 2**30),
}


@pytest.mark.servers
def test_promtool_accepts_the_alerts_and_each_fires_only_on_trouble(tmp_path):
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert [rule["alert"] for rule in group["rules"]] == list(SERIES)
    series = [
        {"series": name, "values": f"{well}+0x10 {unwell}+0x10"}
        for name, well, unwell in SERIES.values()
    ]
    firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    expected = [
        {"expr": firing, "eval_time": when, "exp_samples": [{"labels": "{}", "value": count}]}
        for when, count in (("10m", 0), ("20m", len(SERIES)))
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": expected}
    (tmp_path / "case.yaml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    promtool = program("promtool", "prometheus")
    subprocess.run([promtool, "check", "rules", ALERTS], check=True)
    subprocess.run([promtool, "test", "rules", tmp_path / "case.yaml"], check=True)
