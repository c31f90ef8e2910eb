import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.api.predictions.file_rows import encode_single_row, open_rows
from app.api.predictions.schemas import PredictOptions
from app.readers import FileBuffer
from app.settings import Settings
from core.columns import Column, Notation, Schema

SETTINGS = Settings()
SCHEMA = Schema(
    columns=(
        Column(name="a", kind="numeric", notation=Notation(decimal="point", thousands=True, largest=2000)),
        Column(name="b", kind="numeric", notation=Notation(unit="%", percent_above=1.5)),
        Column(name="c", kind="categorical", categories=("x", "1"), notation=Notation()),
    ),
    missing_values=("-9",),
)
CELLS = st.sampled_from(["", "1", "1.234", " 82 ", "82%", "NA", "-9", "1e3", "1_0", "x", "inf", "true", '"1,5"', "é"])
HEADERS = st.sampled_from(["a,b,c", "c,b,a", '"a","b","c"', "a,b,c,d", "a,b,c,a", "A,b,c", "a,b,c,"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(HEADERS, st.lists(CELLS, min_size=3, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]))
@example("a,b,c", ["1.234", "82", "new"], "\n")
def test_single_row_fast_path_matches_full_reader(header, cells, newline):
    content = FileBuffer().extend([f"{header}{newline}{','.join(cells)}{newline}".encode()])
    row = encode_single_row(content, SCHEMA, SETTINGS)
    assert row or "new" not in cells
    if row:
        with open_rows(content, SCHEMA, PredictOptions(), SETTINGS) as rows:
            (block,) = rows.iter_blocks(lambda row_count: None)
        np.testing.assert_array_equal(row.X, block.X)
        assert row.warnings == rows.warnings
