"""The options of the sink and the source."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

import psycopg
from desflow import Duration, Options
from psycopg.conninfo import conninfo_to_dict
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from desflow_postgres.names import check_column, check_definition, check_table

DEFAULT_TABLE = "simulation_data"

_KEYWORDS = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
_ALIASES = {"database": "dbname", "ssl": "sslmode", "timeout": "connect_timeout"}
_POOL_OPTIONS = {
    "command_timeout",
    "max_inactive_connection_lifetime",
    "max_queries",
    "max_size",
    "min_size",
    "statement_cache_size",
}
_DEFAULTS = {
    "fallback_application_name": "desflow",
    "connect_timeout": "4",
    # Without these, a connection to a machine that has vanished would look idle for hours.
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_STRAY_AT = re.compile(r"^\w+://[^/@]*[/@][^?]*@")


def _readable(url: SecretStr) -> SecretStr:
    """Refuse a URL in which a piece of the password could be taken for something we show."""
    text = url.get_secret_value()
    try:
        port = str(conninfo_to_dict(text).get("port", ""))
        if re.fullmatch(r"[\d,]*", port) and not _STRAY_AT.match(text):
            return url
    except psycopg.Error, UnicodeError:
        pass  # its message quotes the URL
    raise ValueError(
        "expected a URL such as postgresql://user:password@host:5432/database;"
        " in a password write @ as %40, / as %2F and % as %25, or use the option `password`"
    )


TableName = Annotated[str, AfterValidator(check_table)]
ColumnName = Annotated[str, AfterValidator(check_column)]
Key = Annotated[
    tuple[ColumnName, ...],
    BeforeValidator(
        lambda key: [key] if isinstance(key, str) else () if key is None else key,
        json_schema_input_type=str | list[str],
    ),
]


class ServerOptions(Options):
    """Any other option is a connection parameter of libpq, such as `sslmode`."""

    model_config = ConfigDict(extra="allow")

    url: Annotated[SecretStr, AfterValidator(_readable)] | None = Field(
        None,
        validation_alias=AliasChoices("url", "connection_dsn"),
        description="A URL or a libpq connection string. By default, postgres on localhost.",
    )
    table: str | None = None  # here to be the second positional argument
    password: SecretStr | None = Field(None, description="The password, if not in the URL.")
    sslpassword: SecretStr | None = Field(None, description="The password of `sslkey`.")

    @model_validator(mode="after")
    def _known_parameters(self) -> Self:
        for name in (self.model_extra or {}).keys() - _KEYWORDS - _POOL_OPTIONS - set(_ALIASES):
            raise ValueError(
                f"unknown option {name!r:.80}; the options are"
                f" {', '.join(type(self).model_fields)} and libpq's connection parameters"
            )
        return self

    def parameters(self) -> dict[str, Any]:
        """What to connect with, secrets included."""
        found: dict[str, Any] = dict(_DEFAULTS)
        if self.url:
            found |= conninfo_to_dict(self.url.get_secret_value())
        elif "PGSERVICE" not in os.environ and "service" not in (self.model_extra or {}):
            found["host"] = os.environ.get("PGHOST", "localhost")
            found["user"] = os.environ.get("PGUSER", "postgres")
        for name, value in self:
            keyword = _ALIASES.get(name, name)
            if keyword == "sslmode" and isinstance(value, bool):
                value = "verify-full" if value else "disable"
            if keyword in _KEYWORDS and value is not None:
                found[keyword] = value.get_secret_value() if isinstance(value, SecretStr) else value
        return found | {"client_encoding": "UTF8"}


class TableOptions(Options):
    columns: dict[ColumnName, Annotated[str, AfterValidator(check_definition)]] = Field(
        min_length=1, description="The SQL type of each column."
    )
    primary_key: Key = ()

    @model_validator(mode="after")
    def _key_is_there(self) -> Self:
        for name in set(self.primary_key) - set(self.columns):
            raise ValueError(f"primary_key names {name!r}, which is not one of the columns")
        return self


class EgressOptions(ServerOptions):
    table: TableName | None = Field(
        None,
        validation_alias=AliasChoices("table", "table_name"),
        description=f"The table to write. By default the only one of `tables`, or {DEFAULT_TABLE}.",
    )
    tables: dict[TableName, TableOptions] = Field({}, description="Tables to create if absent.")
    upsert_keys: Key = Field((), description="A row with the same values here is updated.")
    rejects: Path | None = Field(
        None, description="A JSONL file for rows that do not fit, which otherwise end the run."
    )

    @property
    def named_table(self) -> str | None:
        """The table that the user chose, if any."""
        return self.table or (next(iter(self.tables)) if len(self.tables) == 1 else None)


class IngressOptions(ServerOptions):
    table: TableName = Field(
        "simulation_params",
        validation_alias=AliasChoices("table", "table_name"),
        description="The table of changes.",
    )
    poll_interval: Duration = Field(
        2.0, gt=0, description="How often to read the table when nothing has notified."
    )
