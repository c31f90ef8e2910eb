"""Convert data sets from Parquet to tiles.

It defines this revision's chunk and tile formats itself, so that changes to the application cannot alter it.
"""

import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

CHUNK_BYTES = 4 << 20
CHUNKS = sa.table(
    "dataset_chunks",
    sa.column("owner_id", sa.Text),
    sa.column("part", sa.Text),
    sa.column("position", sa.Integer),
    sa.column("is_last", sa.Boolean),
    sa.column("checksum", sa.BigInteger),
    sa.column("data", sa.LargeBinary),
)


def upgrade() -> None:
    connection = op.get_bind()
    for owner, part in connection.execute(sa.select(CHUNKS.c.owner_id, CHUNKS.c.part).distinct()).all():
        is_blob_chunk = (CHUNKS.c.owner_id == owner) & (CHUNKS.c.part == part)
        chunks = connection.execute(sa.select(CHUNKS).where(is_blob_chunk).order_by(CHUNKS.c.position)).all()
        is_intact = all(
            (chunk.position, chunk.checksum) == (index, zlib.crc32(chunk.data)) for index, chunk in enumerate(chunks)
        )
        if not (is_intact and chunks[-1].is_last):
            continue  # a corrupt blob is left unchanged, and is reported when it is read
        tiles = _convert_to_tiles(b"".join(chunk.data for chunk in chunks))
        connection.execute(sa.delete(CHUNKS).where(is_blob_chunk))
        for position, start in enumerate(range(0, len(tiles), CHUNK_BYTES)):
            data = tiles[start : start + CHUNK_BYTES]
            chunk = {"position": position, "is_last": start + CHUNK_BYTES >= len(tiles), "checksum": zlib.crc32(data)}
            connection.execute(sa.insert(CHUNKS), {"owner_id": owner, "part": part, "data": data, **chunk})


def _convert_to_tiles(parquet: bytes) -> bytes:
    """Return an Arrow file with one batch per row group and one tile per column."""
    # Every start imports this module, and a worker's main process does not need Arrow.
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, output = pq.ParquetFile(pa.BufferReader(parquet)), pa.BufferOutputStream()
    names, types = file.schema_arrow.names, file.schema_arrow.types
    metadata = {"names": names, "edges": list(range(len(names) + 1)), "types": list(map(str, types))}
    fields = {"cells": pa.int32(), "length_type": pa.string()} | dict.fromkeys(
        ("valid", "lengths", "data"), pa.binary()
    )
    schema = pa.schema(fields, metadata={"table": json.dumps(metadata)})
    with pa.ipc.new_file(output, schema) as writer:
        for group in map(file.read_row_group, range(file.num_row_groups)):
            if group.num_rows:
                tiles = [_encode_tile(pa.concat_arrays(column.chunks)) for column in group.columns]
                writer.write_batch(pa.RecordBatch.from_pylist(tiles, schema))
    return output.getvalue().to_pybytes()


def _encode_tile(cells: Any) -> dict[str, Any]:
    import numpy as np
    import pyarrow as pa

    def compress(buffer: Any) -> bytes:
        return pa.compress(buffer, "zstd", asbytes=True)

    buffers, count = cells.buffers(), len(cells)
    tile = {"cells": count, "valid": compress(buffers[0][: (count + 7) // 8]) if cells.null_count else None}
    if not pa.types.is_string(cells.type):
        return tile | {"data": compress(buffers[1][: count * cells.type.byte_width])}
    offsets = np.frombuffer(buffers[1], np.int32, count + 1)
    lengths = np.diff(offsets)
    return tile | {
        "length_type": lengths.dtype.str,
        "lengths": compress(lengths),
        "data": compress(buffers[2][: offsets[-1]]),
    }
