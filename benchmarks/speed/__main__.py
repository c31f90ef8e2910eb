"""Time Graftwood against its peers and print Markdown: python -m benchmarks.speed [PART ...] [--suite DIRECTORY]

Requires Linux, gcc, wrk and, for MLServer, python3.12. Peers are installed into `.venv-*` directories on first use.
"""

import argparse
import sys
import traceback
from importlib import import_module
from pathlib import Path
from time import perf_counter

from benchmarks.speed.options import CORES, Options

PARTS = ("grow", "predict", "default_model", "fit", "large_fit", "http", "processes", "service", "scale")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--suite", type=Path, help="contains suite.py and its data, for fit and service")
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes, to check that the code runs")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"Unknown part: {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    parts = arguments.parts or PARTS
    if {"fit", "service"} & set(parts) and not (arguments.suite and (arguments.suite / "suite.py").is_file()):
        parser.error("The parts fit and service need --suite DIRECTORY, which contains suite.py.")

    print(f"{len(CORES)} cores.{' Smoke run: the timings are not meaningful.' if arguments.smoke else ''}", flush=True)
    failed = False
    for part in parts:
        start = perf_counter()
        try:
            import_module(f"benchmarks.speed.{part}").run(Options(arguments.smoke, arguments.suite))
        except Exception:  # report the failure and run the remaining parts
            print(f"\n**{part} failed.**\n\n```\n{traceback.format_exc()}```", flush=True)
            failed = True
        print(f"\n{part} took {perf_counter() - start:.0f} s.", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
