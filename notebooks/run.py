"""Re-execute the tutorials, and store their outputs in place."""

import argparse
import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image


def shrink(png: str) -> str:
    """Store a figure with a palette, which takes a fraction of the space."""
    figure, smaller = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    figure.quantize(256, Image.Quantize.FASTOCTREE).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def execute(path: Path, *, write: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, record_timing=False).execute()
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            if output.output_type == "stream":
                # Logs, warnings and progress bars name local paths and differ between runs, so they are not stored.
                print(output.text, end="", file=sys.stderr)
                cell.outputs.remove(output)
            elif "image/png" in output.data:
                output.data["image/png"] = shrink(output.data["image/png"])
    if write:
        nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="the cache of cf.datasets; missing files are downloaded")
    parser.add_argument("--check", action="store_true", help="fail on an error, but write nothing")
    args = parser.parse_args()
    if args.folder:
        if not args.folder.is_dir():
            parser.error(f"{args.folder} is no folder")
        os.environ["CELLFACTOR_DATA_DIR"] = str(args.folder.resolve())
    os.environ.pop("MPLBACKEND", None)  # any but the kernel's own would lose the figures
    for path in sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        execute(path, write=not args.check)


if __name__ == "__main__":
    main()
