"""Blobs stored in the database as checksummed chunks."""

import io
import zlib

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from app.errors import DataCorruptionError
from app.storage.tables import Chunk

CHUNK_BYTES = 4 << 20


def write_blob(session: Session, table: type[Chunk], owner_id: str, part: str, content: bytes) -> None:
    """Store `content` as `part` of the row `owner_id`, which must already be in the session."""
    session.flush()
    offsets = range(0, max(1, len(content)), CHUNK_BYTES)
    for position, offset in enumerate(offsets):
        data = memoryview(content)[offset : offset + CHUNK_BYTES]
        chunk = {"position": position, "is_last": offset == offsets[-1], "checksum": zlib.crc32(data), "data": data}
        session.execute(insert(table), {"owner_id": owner_id, "part": part, **chunk})


def read_blob(session: Session, table: type[Chunk], owner_id: str, part: str) -> bytes | None:
    """Return `part` of the row `owner_id` after verifying its chunks, or None if it does not exist."""
    chunks = session.execute(
        select(table.position, table.is_last, table.checksum, table.data)
        .where(table.owner_id == owner_id, table.part == part)
        .order_by(table.position)
        .execution_options(yield_per=4)
    )
    file, chunk_count, is_intact, is_complete = io.BytesIO(), 0, True, False
    for position, is_last, checksum, data in chunks:
        is_intact = is_intact and position == chunk_count and zlib.crc32(data) == checksum
        chunk_count, is_complete = chunk_count + 1, is_last
        file.write(data)
    if chunk_count and not (is_intact and is_complete):
        raise DataCorruptionError(
            f"The stored copy of {owner_id} is corrupt.",
            code="damaged",
            advice="Restore a backup, or delete it and create it again.",
        )
    return file.getvalue() if chunk_count else None
