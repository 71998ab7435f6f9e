"""Run the benchmarks and write the tables that the docs show."""

import argparse
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from benchmarks import accuracy, speed, studies
from benchmarks.common import SEEDS

HERE = Path(__file__).parent


def main() -> None:
    suites = [*accuracy.SUITES, "speed", "studies"]
    methods = list(dict.fromkeys(method.key for _, found in accuracy.SUITES.values() for method in found))
    rows = [row.key for row in speed.ROWS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds cells/, markers/, spots/ and so on")
    for option, choices, meaning in (
        ("--suites", suites, "the suites to run"),
        ("--methods", ["ours", "peers", *methods], "the methods to score"),
        ("--rows", rows, "the speed rows to time"),
        ("--studies", list(studies.STUDIES), "the studies to run"),
    ):
        parser.add_argument(option, nargs="+", choices=choices, metavar="NAME", help=f"{meaning}: {', '.join(choices)}")
    quick = parser.add_argument_group("a quick look, which writes nothing")
    quick.add_argument("--quick", action="store_true", help="print our defaults beside their stored scores and targets")
    quick.add_argument("--settings", nargs="+", metavar="TEXT", help="only the settings whose names hold one of these")
    quick.add_argument("--tasks", nargs="+", metavar="TEXT", help="only the tasks whose names hold one of these")
    quick.add_argument("--seeds", nargs="+", type=int, metavar="N", help=f"only these seeds, in place of {SEEDS}")
    quick.add_argument("--by-task", action="store_true", help="print every task below its setting's mean")
    parser.add_argument("--results", type=Path, default=HERE / "results", help="the folder for the csv files")
    parser.add_argument(
        "--tables", type=Path, default=HERE.parent / "docs" / "tables", help="the folder for the tables"
    )
    args = parser.parse_args()

    choice = accuracy.Choice(args.settings, args.tasks, args.seeds)
    if not args.quick and (any(choice) or args.by_task):
        parser.error("--settings, --tasks, --seeds and --by-task need --quick, since a stored mean covers every task")
    if args.quick and (args.rows or args.studies or {"speed", "studies"} & set(args.suites or ())):
        parser.error("--quick runs only the accuracy suites")

    # Choosing only methods, rows or studies should not start the other kinds of suite in full.
    if args.quick:
        suites, args.methods = args.suites or list(accuracy.SUITES), args.methods or ["cellfactor"]
    elif args.suites:
        suites = args.suites
    elif args.methods or args.rows or args.studies:
        own = {"speed": args.rows, "studies": args.studies}
        suites = [suite for suite in suites if own.get(suite, args.methods)]
    folders = ["cells", "markers", "spots", "tissue"]
    if {"databases", "studies"} & set(suites):
        folders.append("marker_files")
    if absent := [name for name in folders if not (args.data / name).is_dir()]:
        parser.error(f"{args.data} lacks {', '.join(absent)}; benchmarks/README.md gives the layout")
    if args.methods:
        group = {key: "ours" if key.startswith("cellfactor") else "peers" for key in methods}
        methods = [key for key in methods if key in args.methods or group[key] in args.methods]

    # Peers run with their default limits, and their notices would bury the scores.
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", FutureWarning)
    if args.quick:
        warnings.simplefilter("ignore", UserWarning)  # many tasks give evidence that does not fit, on purpose
        if not sum(accuracy.compare(name, args.data, methods, choice, args.results, args.by_task) for name in suites):
            parser.error("no task matches this choice")
        return
    for suite in suites:
        if suite == "speed":
            speed.run(args.data, args.rows or rows, args.results, args.tables)
        elif suite == "studies":
            studies.run(args.data, args.studies or studies.STUDIES, args.tables)
        else:
            accuracy.run(suite, args.data, methods, args.results, args.tables)


if __name__ == "__main__":
    main()
