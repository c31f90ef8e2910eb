"""Time the upload of each file format at two sizes: python -m benchmarks.formats [--rows 5000]"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from benchmarks.measurement import time_call
from benchmarks.server import run_server, upload_file
from benchmarks.upload import MB, make_measurements

# The writer of each format, and its reference reader from pandas or ReadStat.
FORMATS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "csv.zip": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "dat": (partial(pd.DataFrame.to_csv, index=False, sep=" "), partial(pd.read_csv, sep=r"\s+")),
    "jsonl": (lambda frame, path: frame.to_json(path, orient="records", lines=True), partial(pd.read_json, lines=True)),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
    "dta": (pyreadstat.write_dta, pyreadstat.read_dta),
    "sav": (pyreadstat.write_sav, pyreadstat.read_sav),
    "xpt": (pyreadstat.write_xport, pyreadstat.read_xport),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000)
    rows = parser.parse_args().rows
    print("| Format | Rows | MB | Upload, s | Reading alone, s |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, run_server() as (api, _):
        for suffix, (write, read) in FORMATS.items():
            for count in (rows, 10 * rows):
                path = Path(directory, f"table.{suffix}")
                write(make_measurements(count, 0, np.random.default_rng(0)), path)
                upload_seconds = min(time_call(partial(upload_file, api, path)) for _ in range(2))
                read_seconds = min(time_call(partial(read, path)) for _ in range(2))
                size = path.stat().st_size / MB
                print(f"| {suffix} | {count:,} | {size:.1f} | {upload_seconds:.2f} | {read_seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
