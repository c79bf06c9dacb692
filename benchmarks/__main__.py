"""Measures Headwater, a bare relay and the installed peers in turn, and prints the tables."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from benchmarks import library, plan, servers
from benchmarks.corpus import Corpus
from benchmarks.measures import Measures
from benchmarks.processes import allow_many_sockets
from benchmarks.report import print_results
from benchmarks.targets import Results

PASSAGES = 10_000
TINY = 0.02


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", default=[], metavar="WORDS", help="such as held/portkey idle/sse")
    add("--list", action="store_true", help="only name the rows")
    add("--full", action="store_true", help="search every cell's highest level, and more finely")
    add("--tiny", action="store_true", help="only try that the rows work")
    add("--prepare", action="store_true", help="only build the collections, which are cached")
    add("--results", type=Path, default=Path("bench.json"), metavar="JSON", help="(bench.json)")
    add("--report", action="store_true", help="only print the results that were saved")
    add("--plot", type=Path, metavar="SVG", help="also draw delay against streams")
    return parser.parse_args()


@contextmanager
def noting_failure(names: list[str], results: Results) -> Iterator[None]:
    """One row that breaks must not cost the rest of a long run."""
    try:
        yield
    except Exception as error:
        print(f"{error!r}", file=sys.stderr)
        for name in names:
            results.setdefault(name, {"failures": 1, "first_failure": repr(error)[:200]})


def run(stage: plan.Stage, names: list[str], results: Results, save: Callable[[], object]) -> None:
    with noting_failure(names, results), stage.start() as server:
        for name in names:
            began = time.monotonic()
            with noting_failure([name], results):
                results[name] = stage.rows[name](server)
            save()
            said = {k: v for k, v in results[name].items() if v is not None and k != "levels"}
            print(f"{name} ({time.monotonic() - began:.0f} s): {said}", file=sys.stderr)
    save()


def measure(options: argparse.Namespace, passages: int) -> Results:
    results: Results = {}
    data = cache(partial(library.prepared, passages))
    with servers.mock_model() as model_url, tempfile.TemporaryDirectory() as scratch:
        questions = Path(scratch, "questions.jsonl")
        asked = [{"question": question} for question in Corpus(passages).questions()]
        questions.write_bytes(library.json_lines(asked))
        measures = Measures(questions, passages, options.full, TINY if options.tiny else 1)
        for stage in plan.stages(measures, model_url, data, results):
            if not (names := plan.chosen(stage.rows, options.rows)):
                continue
            if options.list:
                print(*names, sep="\n")
            elif stage.needs and not stage.needs.exists():
                print(f"Left out, for want of {stage.needs}: {' '.join(names)}", file=sys.stderr)
            else:
                run(stage, names, results, lambda: options.results.write_text(json.dumps(results)))
    return results


def main() -> None:
    options = arguments()
    passages = round(PASSAGES * (TINY if options.tiny else 1))
    if options.prepare:
        library.prepared(passages)
        return
    allow_many_sockets()
    saved = options.report and json.loads(options.results.read_text())
    results = saved if options.report else measure(options, passages)
    if options.list:
        return
    if not results:
        raise SystemExit("no row was measured; --list names them")
    print_results(results)
    if options.plot:
        from benchmarks.plot import draw  # matplotlib takes a second to load

        draw(results, options.plot)


if __name__ == "__main__":
    main()
