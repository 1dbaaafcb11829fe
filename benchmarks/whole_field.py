"""A simulated field of 5 million papers and 30,000 concepts, through the commands, on two cores.

It is imported and forecast with default settings, and then gains a day's papers.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Measured, measure

SECONDS, GB = 15 * 60, 16  # for the import and the forecast together


def tables(corpus: Path) -> dict[str, tuple[int, int, int]]:
    """What changes when a table of papers or mentions is written again."""
    files = [*corpus.glob("papers.*"), *corpus.glob("mentions.*")]
    return {f.name: (s.st_ino, s.st_size, s.st_mtime_ns) for f in files for s in [f.stat()]}


def main(folder: Path, share: float) -> None:
    field, corpus, out = folder / f"field-{share:g}", folder / "corpus", folder / "forecast"
    steps: dict[str, Measured] = {}

    def step(name: str, *command: object) -> None:
        run = steps[name] = measure([sys.executable, *command], cores=2)
        figures = f"{run.seconds:.0f} s ({run.cpu_seconds:.0f} CPU s), {run.peak_gb:.1f} GB"
        print(f"{run.output}\n== {name}: {figures}\n", flush=True)

    if not (field / "next-day" / "mentions.csv").exists():
        shutil.rmtree(field, ignore_errors=True)
        step("simulate", Path(__file__).with_name("simulated_field.py"), field, share)
    shutil.rmtree(corpus, ignore_errors=True)
    importing = "-m", "foregraph", "corpus", "import"
    step("import", *importing, *sorted(field.glob("*.csv")), "--out", corpus)
    step("forecast", "-m", "foregraph", "links", "forecast", corpus, "--out", out)
    before = tables(corpus)
    step("add a day", *importing, *sorted(field.glob("next-day/*.csv")), "--out", corpus)

    record, main_steps = json.loads((out / "run.json").read_text()), ("import", "forecast")
    seconds = sum(steps[name].seconds for name in main_steps)
    peak_gb, rewritten = max(steps[name].peak_gb for name in main_steps), tables(corpus) != before
    figures = {
        "seconds": round(seconds),
        "peak_gb": round(peak_gb, 1),
        "tables_rewritten": rewritten,
        "steps": {name: [round(run.seconds), round(run.peak_gb, 1)] for name, run in steps.items()},
        **{key: record["summary"][key] for key in ("papers", "concepts", "links", "shortlist")},
        "forecast_seconds": record["timings"],
    }
    print(json.dumps(figures))
    if rewritten and "papers.parquet" in before:  # a small corpus is CSV, and is written anew
        sys.exit("Adding a day's papers rewrote the corpus's tables.")
    if seconds > SECONDS or peak_gb > GB:
        sys.exit(f"The import and the forecast took over {SECONDS} s or {GB} GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the papers, such as 0.1")
    parser.add_argument("--keep", type=Path, help="a folder for the files, which reuses its input")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), options.share)
