"""Settings. Each field is a flag and a NEUROSLOT_* variable; the flag wins."""

from __future__ import annotations

import ipaddress
import json
import secrets
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.ports import LOOPBACK

ADDRESSES_FILE = "addresses.json"
"""Where `neuroslot up` notes the ports that it picked, so that other commands need only the data folder."""
VARIABLE_PREFIX = "NEUROSLOT_"
RIG_NAME = r"^[A-Za-z0-9_-]{1,32}$"


def _is_well_formed(url: str) -> str:
    try:
        _ = urlsplit(url).port
    except ValueError:  # Its own message may quote a password.
        raise ValueError("its host or port is malformed; percent-encode any / ? # or @ in a password") from None
    return url


def _is_a_redis_url(url: SecretStr) -> SecretStr:
    if not _is_well_formed(url.get_secret_value()).startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("it must begin with redis://, rediss:// or unix://")
    return url


def _fits_a_header(token: SecretStr) -> SecretStr:
    if not (text := token.get_secret_value().strip()).isprintable():
        raise ValueError("it must be one line of printable characters")
    return SecretStr(text)


Port = Annotated[int, Field(ge=1, le=65535)]
Address = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]
Url = Annotated[str, Field(pattern=r"^https?://\S+$"), AfterValidator(_is_well_formed)]
RedisUrl = Annotated[SecretStr, AfterValidator(_is_a_redis_url)]
Token = Annotated[SecretStr, AfterValidator(_fits_a_header)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=VARIABLE_PREFIX,
        env_ignore_empty=True,
        enable_decoding=False,
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _split_lists(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        is_list = any(get_origin(kind) is tuple for kind in (annotation, *get_args(annotation)))
        return [part.strip() for part in value.split(",")] if is_list and isinstance(value, str) else value


class Tls(NamedTuple):
    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def in_folder(cls, folder: Path) -> Tls:
        return cls(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")


class Keys(NamedTuple):
    """What a service proves itself with."""

    token: str
    tls: Tls | None = None


class DataSettings(Settings):
    data: Path = user_data_path("neuroslot")
    """The data folder."""
    token: Token | None = None
    """The token that writes need. Left out, it is generated into the data folder."""
    tls: Path | None = None
    """A folder with ca.pem, cert.pem and key.pem. With it, the API, gRPC and Redis are served over TLS."""

    @field_validator("tls")
    @classmethod
    def _holds_a_certificate(cls, folder: Path | None) -> Path | None:
        if folder:
            import ssl

            files = Tls.in_folder(folder)
            try:
                ssl.create_default_context(cafile=files.ca).load_cert_chain(files.certificate, files.key, password="")
            except OSError as error:
                raise ValueError(f"it needs ca.pem, cert.pem and its unencrypted key.pem ({error.strerror})") from error
        return folder and folder.resolve()

    @property
    def tls_files(self) -> Tls | None:
        return Tls.in_folder(self.tls) if self.tls else None

    def link_keys(self) -> Keys:
        return Keys(self.api_token(), self.tls_files)

    def api_token(self) -> str:
        return self.token.get_secret_value() if self.token else stored_secret(self.data / "token")


class StackSettings(DataSettings):
    """Where the services are."""

    rig: str = Field("default", pattern=RIG_NAME)
    """The name that this track's records are stored under."""
    redis_url: RedisUrl = SecretStr(f"redis://{LOOPBACK}:6379")
    """Redis. Without a password in the URL, the one in the data folder is used if there is one."""
    registry_url: Url = f"http://{LOOPBACK}:8000"
    """The registry."""
    vision_address: Address = f"{LOOPBACK}:50051"
    """Vision's gRPC service, as HOST:PORT."""
    controller_address: Address = f"{LOOPBACK}:50052"
    """The controller's gRPC service, as HOST:PORT."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_stack_in_the_data_folder(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _noted_addresses(Path(given.get("data", cls.model_fields["data"].default))) | given

    def was_named(self, address: str) -> bool:
        """Whether a person gave this setting, and neither its default nor the data folder's running stack."""
        noted = _noted_addresses(self.data).get(address)
        return address in self.model_fields_set and as_variable(getattr(self, address)) != noted

    def redis_password(self) -> str | None:
        path = self.data / "redis-password"
        return stored_secret(path) if path.exists() else None


class ServiceSettings(StackSettings):
    host: str = LOOPBACK
    """The address to listen on."""


def _noted_addresses(data: Path) -> dict[str, Any]:
    noted = data / ADDRESSES_FILE
    return dict(json.loads(noted.read_bytes())) if noted.is_file() else {}


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def variable_name(field: str) -> str:
    return VARIABLE_PREFIX + field.upper()


def as_variable(value: object) -> str:
    """A setting's value as a flag or a variable would give it, a secret's included."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def stored_secret(path: Path) -> str:
    """The secret in `path`, generated on first use and readable by its owner alone."""
    if not path.exists():
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=10):
            if not path.exists():
                write_atomically(path, secrets.token_hex(16).encode(), mode=0o600)
    if secret := path.read_text(encoding="utf-8-sig").strip():
        return secret
    raise NeuroslotError(f"{path} is empty; delete it to have a new secret generated")
