"""Run the benchmarks and write the tables that the docs show."""

import argparse
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from benchmarks import accuracy, speed

HERE = Path(__file__).parent


def main() -> None:
    suites = [*accuracy.SUITES, "speed"]
    methods = list(dict.fromkeys(method.key for _, found in accuracy.SUITES.values() for method in found))
    rows = [row.key for row in speed.ROWS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds cells/, markers/, spots/ and tissue/")
    for option, choices, meaning in (
        ("--suites", suites, "the suites to run"),
        ("--methods", ["ours", "peers", *methods], "the methods to score"),
        ("--rows", rows, "the speed rows to time"),
    ):
        parser.add_argument(option, nargs="+", choices=choices, metavar="NAME", help=f"{meaning}: {', '.join(choices)}")
    parser.add_argument("--results", type=Path, default=HERE / "results", help="the folder for the csv files")
    parser.add_argument(
        "--tables", type=Path, default=HERE.parent / "docs" / "tables", help="the folder for the tables"
    )
    args = parser.parse_args()
    if absent := [name for name in ("cells", "markers", "spots", "tissue") if not (args.data / name).is_dir()]:
        parser.error(f"{args.data} lacks {', '.join(absent)}; benchmarks/README.md gives the layout")

    # Choosing only methods, or only rows, should not start the other kind of suite in full.
    if args.suites:
        suites = args.suites
    elif args.methods and not args.rows:
        suites = list(accuracy.SUITES)
    elif args.rows and not args.methods:
        suites = ["speed"]
    if args.methods:
        group = {key: "ours" if key.startswith("cellfactor") else "peers" for key in methods}
        methods = [key for key in methods if key in args.methods or group[key] in args.methods]

    # Peers run with their default limits, and their notices would bury the scores.
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", FutureWarning)
    for suite in suites:
        if suite == "speed":
            speed.run(args.data, args.rows or rows, args.results, args.tables)
        else:
            accuracy.run(suite, args.data, methods, args.results, args.tables)


if __name__ == "__main__":
    main()
