"""Options, passwords and the connection."""

import traceback

import pytest
from desflow import ConnectorError
from desflow.testing import make_batch
from desflow_postgres import PostgresEgress, PostgresIngress
from postgres.databases import OnPostgres
from services.server import HOST

SECRET = "s3cr3t"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": f"postgresql://me:{SECRET}%zz@db/x"}, "expected a URL"),
        ({"url": f"postgresql://me:a@{SECRET}@db/x"}, "write @ as %40"),
        ({"url": f"postgresql://me:12/{SECRET}@db/x"}, "/ as %2F"),
        ({"url": f"postgresql://me:{SECRET}"}, "expected a URL"),
        ({"url": f"postgresql+asyncpg://me:{SECRET}@db/x"}, "expected a URL"),
        ({"url": f"host=db password=a {SECRET}"}, "expected a URL"),
        ({"pasword": SECRET}, "unknown option 'pasword'"),
        ({"table": "a.b.c"}, "such as orders or shop.orders"),
        ({"table": "é" * 32}, "63 bytes"),
        ({"tables": {"t": {"columns": {"a": "int"}, "primary_key": "b"}}}, "primary_key names"),
        *(
            ({"tables": {"t": {"columns": {"a": kind}}}}, "one SQL type")
            for kind in (
                "int); DROP TABLE t; --",
                "int, b int",
                "int) (",
                "text DEFAULT E'\\''",
                "",
            )
        ),
    ],
)
def test_bad_options_are_refused_without_the_password(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        PostgresEgress(**options)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("connector", [PostgresEgress, PostgresIngress])
def test_longer_names_and_pool_options_load(connector):
    made = connector(connection_dsn=f"postgresql://me:{SECRET}@db:7/x", table_name="t", max_size=4)
    assert made.describe() == "postgres t at db:7"
    assert SECRET not in repr(made.options) + made.options.model_dump_json()


class TestConnection(OnPostgres):
    def test_no_option_is_needed(self, monkeypatch):
        monkeypatch.setenv("PGHOST", HOST)
        monkeypatch.setenv("PGPORT", str(self.server.port))
        with self.opened(sink := PostgresEgress()), self.opened(PostgresIngress()):
            self.call(sink.write(make_batch(0, [{"n": 1, "__table__": "elsewhere"}])))
        query = f"SELECT value FROM simulation_data WHERE run_id = '{self.run.run_id}'"
        assert self.server.rows(query) == [{"value": {"n": 1}}]
        assert self.server.rows("SELECT * FROM simulation_params") == []

    def test_a_wrong_password_is_not_shown(self):
        self.server.sql(f"CREATE USER {self.name} PASSWORD 'right'")
        url = self.server.url.replace("postgres@", f"{self.name}:{SECRET}@")
        with pytest.raises(ConnectionError, match="password authentication failed") as caught:
            self.write(url=url)
        assert SECRET not in "".join(traceback.format_exception(caught.value))

    def test_a_user_needs_no_right_to_create_once_the_tables_exist(self):
        self.server.sql(f"CREATE USER {self.name} PASSWORD 'p@ss/word'")
        login = {"user": self.name, "password": "p@ss/word"}
        with pytest.raises(ConnectorError, match="permission denied for schema public"):
            self.write(**login)
        self.write()
        self.server.sql(
            f"GRANT INSERT ON {self.name} TO {self.name};"
            f"GRANT SELECT, INSERT, UPDATE ON desflow_progress TO {self.name}"
        )
        self.write([{"n": 1}], **login)
        assert self.select("value") == [({"n": 1},)]

    def test_a_write_to_a_frozen_server_can_be_timed_out(self):
        with self.opened(sink := self.make_sink()):
            self.server.freeze()
            try:
                with pytest.raises(TimeoutError):
                    self.call(sink.write(make_batch(0, [{}])), timeout=0.2)
            finally:
                self.server.thaw()
        self.write([{}])
        assert self.select("seq") == [(0,)]
