"""For the tests of online DDL: holds a statement's job in a schema state, and lets it go on."""

import contextlib

import psycopg
from harness import connect_like, scalar
from probes import start, wait_until

ENDED = ("done", "cancelled", "failed")


class Job:
    """Submits a statement from a session of its own, like `db`. The job pauses on entering each
    state in `pauses`, or after "every step"."""

    def __init__(self, db, statement, pauses="", batch_rows=250000, settings=""):
        self.db = db
        self.session = connect_like(db)
        self.session.execute("SELECT set_config('damson.debug_pause_jobs', %s, false),"
                             " set_config('damson.debug_batch_rows', %s, false)",
                             [pauses, str(batch_rows)])
        if settings:
            self.session.execute(settings)
        newest = "SELECT coalesce(max(id), 0) FROM damson.ddl_jobs"
        before = scalar(db, newest)
        self._future = start(self.session, statement)
        wait_until(lambda: scalar(db, newest) > before or self._future.done())
        self.id = scalar(db, newest)
        assert self.id > before, self._future.result()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if not self._future.done():
            with contextlib.suppress(psycopg.Error):
                self.control("cancel")
        self._future.result()
        self.session.close()

    def __getitem__(self, column):
        return scalar(self.db, f"SELECT {column} FROM damson.ddl_jobs WHERE id = {self.id}")

    def control(self, verb):
        return scalar(self.db, f"SELECT damson.{verb}_job({self.id})")

    def rest(self):
        """Waits until it has obeyed all orders and has paused or ended. Returns whether paused."""
        has_orders = "EXISTS (SELECT FROM damson._job_orders WHERE job_id = id)"
        wait_until(lambda: self[f"state = 'paused' AND NOT {has_orders} OR state IN {ENDED}"])
        return self["state"] == "paused"

    def pauses(self):
        """Yields the schema state at each pause, and then resumes it."""
        while self.rest():
            yield self["schema_state"]
            self.control("resume")

    def await_lock_wait(self):
        wait_until(lambda: self["EXISTS (SELECT FROM pg_stat_activity a WHERE"
                                " a.query = ddl_jobs.query AND wait_event_type = 'Lock')"])

    def outcome(self):
        """What the client got: its command tag, or an error."""
        result = self._future.result()
        return result if isinstance(result, psycopg.Error) else result.statusmessage

    def finish(self):
        for _ in self.pauses():
            pass
        return self.outcome()
