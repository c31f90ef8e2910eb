import os
import time
from contextlib import closing

from sqlalchemy import create_engine

from app.storage import migrate
from app.storage.database import Database
from app.storage.sqlite import Checkpointer
from app.storage.tables import ProbeRow
from tests.service import wait_until

BLOB_BYTES = 20 << 20


def test_large_write_is_readable_immediately_and_is_checkpointed(tmp_path):
    data, file = os.urandom(BLOB_BYTES), tmp_path / "large.db"
    with closing(Database(f"sqlite:///{file}")) as db:
        migrate.migrate(db)
        with db.write() as session:
            session.add(ProbeRow(data=data))
        with db.read() as session:
            assert session.query(ProbeRow).one().data == data
        wait_until(lambda: file.stat().st_size > BLOB_BYTES)


def test_checkpoint_waits_for_writer(tmp_path):
    """SQLite's WAL-reset bug occurs only if a checkpoint runs concurrently with a writer."""
    file = tmp_path / "busy.db"
    with closing(Database(f"sqlite:///{file}")) as db:
        migrate.migrate(db)
        other_engine = create_engine(f"sqlite:///{file}")  # like DBOS's
        with other_engine.begin() as connection:
            connection.exec_driver_sql("INSERT INTO probes (data) VALUES (randomblob(40000000))")
        with db.write():
            Checkpointer(file).start_if_due()
            time.sleep(0.5)
            assert file.stat().st_size < BLOB_BYTES
        wait_until(lambda: file.stat().st_size > BLOB_BYTES)
        other_engine.dispose()
