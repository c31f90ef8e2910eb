"""Markdown tables, printed row by row."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean

from benchmarks.measurement import Timed

Outcome = Timed | str  # a string is the reason why there is no timing


def print_heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|", flush=True)


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell).replace("|", "\\|") for cell in cells), "|", flush=True)


def format_duration(seconds: float) -> str:
    unit, name = next((scale for scale in ((1, "s"), (1e-3, "ms")) if seconds >= scale[0]), (1e-6, "µs"))
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def format_megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"


def compute_speedup(graftwood: Outcome, peers: Iterable[Outcome]) -> float | None:
    """Return the time of the fastest peer that ran, divided by Graftwood's."""
    peer_seconds = [peer.seconds for peer in peers if isinstance(peer, Timed)]
    return min(peer_seconds) / graftwood.seconds if peer_seconds and isinstance(graftwood, Timed) else None


def format_ratio(ratio: float | None) -> str:
    return "no ratio" if ratio is None else f"{ratio:.2f}x"


def print_accuracy_table(title: str, names: Iterable[str], cases: Iterable[tuple[str, Mapping[str, Outcome]]]) -> None:
    """Print times and accuracies. The first of `names` is Graftwood, and each `Timed.result` is an accuracy."""
    names = list(names)
    print_heading(title, "Case", *names, "Lead over the fastest", "Points over the most accurate")
    speedups = []
    for case, outcomes in cases:
        graftwood, *peers = ordered = [outcomes[name] for name in names]
        speedups.append(compute_speedup(graftwood, peers))
        cells = (
            f"{format_duration(outcome.seconds)}, {outcome.result:.1%}" if isinstance(outcome, Timed) else outcome
            for outcome in ordered
        )
        peer_accuracies = [peer.result for peer in peers if isinstance(peer, Timed)]
        points = (
            f"{100 * (graftwood.result - max(peer_accuracies)):+.1f}"
            if peer_accuracies and isinstance(graftwood, Timed)
            else ""
        )
        print_row(case, *cells, format_ratio(speedups[-1]), points)
    if known_speedups := [ratio for ratio in speedups if ratio]:
        print_row(
            f"Geometric mean of {len(known_speedups)}",
            *[""] * len(names),
            format_ratio(geometric_mean(known_speedups)),
            "",
        )
