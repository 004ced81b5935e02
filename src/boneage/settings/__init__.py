"""Settings, from options, `BONEAGE_*` variables and one TOML file, in that order."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from boneage.errors import InputError, explain
from boneage.settings.address import title_of
from boneage.settings.logs import Logging
from boneage.settings.report import ReportSettings
from boneage.settings.rules import Rule
from boneage.settings.values import (
    Address,
    Addresses,
    AllOrSome,
    BrokerUrl,
    CharacterSet,
    DatabaseUrl,
    Duration,
    Extras,
    Flag,
    LogFormat,
    LogLevel,
    Name,
    PersonRole,
    Place,
    Port,
    Positive,
    ProviderUrl,
    SrClass,
    Terms,
    Title,
    Titles,
    Uri,
    Word,
    Words,
    is_loopback,
)

__all__ = ["Settings", "is_loopback", "load_settings"]

_PREFIX = "BONEAGE_"
_PATHS = (
    "data_dir",
    "model",
    "tls_certificate",
    "tls_key",
    "tls_authorities",
    "oidc_authorities",
    "impression_template",
)
_CONFIG_VARIABLE = f"{_PREFIX}CONFIG"


class Settings(BaseSettings, ReportSettings):
    """docs/settings.md describes each of these."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    host: Word = "127.0.0.1"
    port: Port = 11112
    ae_title: Title = "BONEAGE"
    allowed_callers: Titles = ()
    destinations: Addresses = ()
    character_sets: dict[Title, CharacterSet] = {}
    storage_commitment: Titles = ()
    hold_until_verified: AllOrSome = ()
    hl7_sending_facility: Word = ""
    hl7_receiving_application: Word = ""
    hl7_receiving_facility: Word = ""
    fhir_patient_system: Uri | None = None
    fhir_patient_systems: dict[Word, Uri] = {}
    authorizations: dict[Address, SecretStr] = {}
    rules: tuple[Rule, ...] = ()
    bone_age_studies_only: Flag = False
    bone_age_terms: Terms = ()
    bone_age_codes: Terms = ()
    side_view_terms: Terms = ()
    sr_class: SrClass = "comprehensive"
    extra_outputs: Extras = ()

    tls: Flag = False
    tls_certificate: Place | None = None
    tls_key: Place | None = None
    tls_authorities: Place | None = None

    data_dir: Place = Field(default_factory=lambda: user_data_path("boneage"))
    database_url: DatabaseUrl | None = None
    broker_url: BrokerUrl | None = None

    method: Name | None = None
    model: Place | None = None
    device: Name = "cpu"
    workers: Positive = 1
    gpu_batch: Annotated[int, Field(ge=1, le=64)] = 8

    http_host: Word = "127.0.0.1"
    http_port: Port | None = None
    http_tls: Flag = False
    http_proxied: Flag = False
    oidc_issuer: ProviderUrl | None = None
    oidc_client_id: Word = ""
    oidc_client_secret: SecretStr | None = None
    oidc_authorities: Place | None = None
    oidc_scopes: Words = ("openid", "profile")
    oidc_roles_claim: Word = "roles"
    oidc_roles: dict[Word, PersonRole] = {}
    log_level: LogLevel = "INFO"
    log_format: LogFormat = "text"

    max_associations: Positive = 64
    max_object_mib: Positive = 256
    max_pdu_kib: Annotated[int, Field(ge=4, le=65_536)] = 1024
    min_free_mib: Annotated[int, Field(ge=0)] = 512
    network_timeout_seconds: Duration = 60
    job_seconds: Duration = 50
    delivery_days: Annotated[float, Field(gt=0, le=3650)] = 14
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None

    @model_validator(mode="after")
    def _sign_on_is_whole(self) -> Self:
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("single sign-on needs both oidc_issuer and oidc_client_id")
        return self

    @property
    def all_destinations(self) -> list[str]:
        of_rules = (each for rule in self.rules for each in rule.destinations or ())
        return list(dict.fromkeys([*self.destinations, *of_rules]))

    @property
    def holding_destinations(self) -> list[str]:
        return [to for to in self.all_destinations if self.held_by(to)]

    def held_by(self, destination: str) -> set[str]:
        """The entries of `hold_until_verified` that mean this destination."""
        names = ("all", destination.lower(), (title_of(destination) or "").lower())
        return {each for each in self.hold_until_verified if each.lower().rstrip("/") in names}

    @property
    def logging(self) -> Logging:
        return Logging(self.log_level, self.log_format == "json")

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)


def load_settings(config: Path | None = None, **options: object) -> Settings:
    """An option that is None or an empty list was not given."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    variables = {name.upper() for name in os.environ if name.upper().startswith(_PREFIX)}
    _refuse_unknown(variables - {_CONFIG_VARIABLE}, "the environment", as_variables=True)
    config = config or (Path(named) if (named := os.environ.get(_CONFIG_VARIABLE)) else None)
    try:
        layers: dict[str, Any] = {**_read(config), **EnvSettingsSource(Settings)(), **given}
        return Settings(**layers)
    except ValidationError as error:
        raise InputError(f"bad setting: {explain(error)}") from None
    except SettingsError as error:
        raise InputError(f"bad setting: {error}") from None


def _read(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        values = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"the settings file {config} cannot be read: {error}") from error
    _refuse_unknown(set(values), str(config), as_variables=False)
    # So that the same file means the same folders, wherever a command is run from.
    rules = values.get("rules")
    for table in (values, *(rules if isinstance(rules, list) else ())):
        for name in _PATHS:
            if isinstance(table, dict) and isinstance(table.get(name), str):
                table[name] = config.absolute().parent / Path(table[name]).expanduser()
    return values


def _refuse_unknown(names: set[str], place: str, *, as_variables: bool) -> None:
    known = [f"{_PREFIX}{name.upper()}" if as_variables else name for name in Settings.model_fields]
    for name in sorted(names.difference(known)):
        near = difflib.get_close_matches(name if as_variables else name.lower(), known, 1, 0.75)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise InputError(f"unknown setting {name} in {place}{hint}")
