import asyncio

import psycopg
import pytest
from desflow import ConnectorError
from postgres.databases import OnPostgres


class TestSource(OnPostgres):
    def take(self, stream, count):
        """The next changes, after which there are no more."""

        async def gather():
            taken = [await anext(stream) for _ in range(count)]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.1)
            return taken

        return [(change.path, change.value) for change in self.call(gather())]

    def test_wakes_on_notify_and_marks_the_row(self):
        with self.opened(source := self.make_source(poll_interval="1 h")):
            stream = source.changes()
            for text, value in [("2.5", 2.5), ("plain text", "plain text"), ("NaN", "NaN")]:
                self.send_text("a", text)
                assert self.call(anext(stream)).value == value
        assert self.select("is_applied") == [(True,)] * 3

    def test_a_new_run_starts_from_the_latest_of_each_path(self):
        with self.opened(source := self.make_source(), run_id="earlier"):
            for path, value in [("a", 1), ("b", 2), ("a", 3)]:
                self.send(path, value)
            self.take(source.changes(), 3)
        self.send("b", 4)
        with self.opened(source):
            assert self.take(source.changes(), 3) == [("b", 2), ("a", 3), ("b", 4)]

    def test_a_row_that_commits_after_a_later_id(self):
        with self.opened(source := self.make_source()), psycopg.connect(self.server.url) as slow:
            slow.execute(f"INSERT INTO {self.name} (path, value) VALUES ('slow', '1')")
            self.send("quick", 2)
            cursor = self.call(anext(source.changes())).cursor
        with self.opened(source, cursor=cursor):
            assert self.take(source.changes(), 1) == [("slow", 1)]

    def test_every_run_gets_every_change(self):
        one, other = self.make_source(), self.make_source()
        with self.opened(one), self.opened(other, run_id="other"):
            self.send("a", 1)
            self.send("a", 2)
            for source in (one, other):
                assert self.take(source.changes(), 2) == [("a", 1), ("a", 2)]

    def test_a_cursor_from_another_database_hides_no_change(self):
        with self.opened(source := self.make_source(), cursor=50):
            self.send("a", 1)
            assert self.call(anext(source.changes())) == ("a", 1, 51)

    def test_a_table_of_another_shape_is_refused_at_the_start(self):
        self.create("id serial, path text, value text")
        with pytest.raises(ConnectorError, match="is_applied"), self.opened(self.make_source()):
            pass

    def test_polls_a_table_that_it_may_not_add_a_trigger_to(self, caplog):
        name = f'{self.name}."100% {{x}}"'
        self.server.sql(
            f"CREATE USER {self.name} PASSWORD 'p'; CREATE SCHEMA AUTHORIZATION {self.name};"
            f"CREATE TABLE {name} (id bigserial, path text, value jsonb, is_applied boolean);"
            f"GRANT SELECT, UPDATE ON {name} TO {self.name}"
        )
        source = self.make_source(table=name, user=self.name, password="p", poll_interval=0.05)
        with self.opened(source):
            self.server.sql(f"INSERT INTO {name} (path, value) VALUES ('a', '[1]')")
            assert self.take(source.changes(), 1) == [("a", [1])]
        assert "cannot add a trigger" in caplog.text
