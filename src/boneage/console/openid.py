"""An OpenID Connect provider, by the authorization code flow with PKCE."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from boneage.console.roles import Role
from boneage.errors import InputError
from boneage.settings import Settings

Claims = Mapping[str, Any]

# With a shared secret or none at all, a token could come from others than the provider.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_TIMEOUT_SECONDS = 10
_LEEWAY_SECONDS = 120
# An account has one role. Of several, the first of these.
_RANKED = (Role.RADIOLOGIST, Role.ADMINISTRATOR, Role.VIEWER)
_LONGEST_NAME_BYTES = 64


@dataclass(frozen=True)
class Attempt:
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def new(cls) -> Attempt:
        return cls(*(secrets.token_hex(32) for _ in range(3)))


@dataclass(frozen=True)
class Identity:
    subject: str
    username: str
    name: str
    role: Role | None


@dataclass(frozen=True)
class Provider:
    settings: Settings
    redirect_uri: str

    def authorization_url(self, attempt: Attempt) -> str:
        with self._client() as (client, metadata):
            url, _ = client.create_authorization_url(
                metadata["authorization_endpoint"],
                attempt.state,
                attempt.verifier,
                nonce=attempt.nonce,
            )
        return str(url)

    def identity(self, code: str, attempt: Attempt) -> Identity:
        with self._client() as (client, metadata):
            tokens = client.fetch_token(
                metadata["token_endpoint"],
                grant_type="authorization_code",
                code=code,
                code_verifier=attempt.verifier,
            )
            keys = KeySet.import_key_set(_json(client, metadata["jwks_uri"]))
            claims = self._validated(tokens, keys, metadata["issuer"], attempt.nonce)
            # Many providers give a profile and roles only there.
            whole = self._claimed_roles(claims) is not None and "family_name" in claims
            if not whole and "userinfo_endpoint" in metadata:
                more = _json(client, metadata["userinfo_endpoint"], with_token=True)
                claims = {**more, **claims} if more.get("sub") == claims["sub"] else claims
        username = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
        subject = f"{claims['iss']} {claims['sub']}"
        return Identity(subject, username, _name(claims, username), self._role(claims))

    def _validated(self, tokens: Claims, keys: KeySet, issuer: str, nonce: str) -> Claims:
        token, client_id = (
            jwt.decode(tokens["id_token"], keys, _ALGORITHMS),
            self.settings.oidc_client_id,
        )
        options: dict[str, Any] = {
            "iss": {"essential": True, "value": issuer},
            "aud": {"essential": True, "value": client_id},
        }
        known = {"nonce": nonce, "client_id": client_id, "access_token": tokens["access_token"]}
        claims = CodeIDToken(token.claims, token.header, options, known)
        claims.validate(leeway=_LEEWAY_SECONDS)
        return dict(claims)

    def _claimed_roles(self, claims: Claims) -> object:
        """The claim's name may have dots of its own, or be a path such as realm_access.roles."""
        name = self.settings.oidc_roles_claim
        found: object = claims
        for step in [name] if name in claims else name.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        return found

    def _role(self, claims: Claims) -> Role | None:
        claimed = self._claimed_roles(claims)
        named = {claim: Role(role) for claim, role in self.settings.oidc_roles.items()}
        roles = named or {f"boneage-{role}": role for role in _RANKED}
        held = {
            roles.get(str(each)) for each in (claimed if isinstance(claimed, list) else [claimed])
        }
        return next((role for role in _RANKED if role in held), None)

    @contextmanager
    def _client(self) -> Iterator[tuple[OAuth2Session, Claims]]:
        settings, secret = self.settings, self.settings.oidc_client_secret
        client = OAuth2Session(
            settings.oidc_client_id,
            secret.get_secret_value() if secret else None,
            scope=" ".join(dict.fromkeys(["openid", *settings.oidc_scopes])),
            redirect_uri=self.redirect_uri,
            code_challenge_method="S256",
            default_timeout=_TIMEOUT_SECONDS,
        )
        client.trust_env = False
        client.verify = str(settings.oidc_authorities) if settings.oidc_authorities else True
        issuer = str(settings.oidc_issuer).rstrip("/")
        try:
            with client:
                metadata = _json(client, f"{issuer}/.well-known/openid-configuration")
                if str(metadata["issuer"]).rstrip("/") != issuer:
                    raise InputError("the sign-on provider calls itself other than oidc_issuer")
                yield client, metadata
        except requests.RequestException as error:
            raise InputError("the sign-on provider does not answer as it should") from error
        except (AuthlibBaseError, JoseError, LookupError, ValueError, TypeError) as error:
            raise InputError("the sign-on provider's answer could not be verified") from error


def _json(client: OAuth2Session, url: str, *, with_token: bool = False) -> Any:
    answer = client.request("GET", url, withhold_token=not with_token)
    answer.raise_for_status()
    return answer.json()


def _name(claims: Claims, username: str) -> str:
    """As a verified report will show it, without the characters that DICOM reserves."""
    parts = [claims.get("family_name"), claims.get("given_name")]
    parts = parts if all(parts) else [claims.get("name") or username]
    plain = (
        "".join(c if c.isprintable() and c not in "\\=^," else " " for c in str(e)) for e in parts
    )
    name = ",".join(" ".join(each.split()) for each in plain)
    return name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
