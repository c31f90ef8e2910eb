"""The mapping between options and flags."""

from app.cli.options import DATA_OPTIONS, generate_schema, get_provided_options, render_options
from app.cli.parser import build_parser
from core.params import DataParams


def test_cached_schema_matches_data_params():
    assert generate_schema() == DATA_OPTIONS, "Regenerate it as the docstring of app/cli/options.py describes."


def test_flags_parse_to_data_params():
    flags = (
        "--include a --include b --exclude c --kinds a=date --kinds b=numeric --missing-values -999 "
        "--date-order dmy --task regression --group-column patient --no-match-label-case"
    )
    arguments = build_parser().parse_args(f"train a.csv --label y {flags}".split())
    assert DataParams(**get_provided_options(arguments, DATA_OPTIONS)).model_dump(exclude_unset=True) == {
        "include": ["a", "b"],
        "exclude": ["c"],
        "kinds": {"a": "date", "b": "numeric"},
        "missing_values": ["-999"],
        "date_order": "dmy",
        "task": "regression",
        "group_column": "patient",
        "match_label_case": False,
    }


def test_render_options_replaces_only_listed_options():
    assert render_options("Set `date_order` or `other`.", {"date_order"}) == "Set --date-order or `other`."
