"""The settings of the server and the worker. Each is read from the environment variable GRAFTWOOD_<NAME>."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import StartupError

MB = 1 << 20

CommaList = Annotated[tuple[str, ...], NoDecode]


def _get_default_database_url() -> SecretStr:
    return SecretStr(f"sqlite:///{user_data_path('graftwood', appauthor=False) / 'graftwood.db'}")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GRAFTWOOD_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: SecretStr = Field(default_factory=_get_default_database_url)

    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    cors_origins: CommaList = ()
    root_path: str = Field(default="", pattern=r"^(/[\w.~-]+)*$")
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = True

    max_upload_bytes: PositiveInt = 512 * MB
    max_json_bytes: PositiveInt = 64 * MB
    max_json_values: PositiveInt = 100_000
    max_json_depth: PositiveInt = 32
    max_prediction_values: PositiveInt = 25_000_000
    max_columns: PositiveInt = 20_000
    max_classes: PositiveInt = 1_000
    max_cell_chars: PositiveInt = 100_000
    model_cache_bytes: PositiveInt = 1024 * MB
    client_timeout_seconds: PositiveFloat = 30
    request_processes: PositiveInt = 2
    request_memory_bytes: PositiveInt = 4096 * MB

    max_queued_jobs: PositiveInt = 1_000
    job_seconds: PositiveFloat = 3_600
    job_memory_bytes: PositiveInt = 8192 * MB
    job_threads: PositiveInt | None = None
    worker_timeout_seconds: float = Field(default=15, ge=1)
    heartbeat_file: Path | None = None

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.predict_key and self.api_key in (None, self.predict_key):
            raise ValueError("GRAFTWOOD_PREDICT_KEY requires GRAFTWOOD_API_KEY to be set to a different key.")
        if "*" in self.cors_origins and not self.api_key:
            raise ValueError("GRAFTWOOD_CORS_ORIGINS=* would give every web page access. List origins, or set a key.")
        return self


def load_settings() -> Settings:
    """Read the settings from the environment. An error names the variable but not its value, which may be secret."""
    try:
        return Settings()
    except ValidationError as error:
        messages = (
            "".join(f"GRAFTWOOD_{str(name).upper()}: " for name in item["loc"][:1])
            + item["msg"].removeprefix("Value error, ")
            for item in error.errors()
        )
        raise StartupError("\n".join(messages), code="invalid_setting") from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
