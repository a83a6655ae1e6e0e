"""One function for each command."""

import time
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import awkward as ak

import flavtag
from flavtag._files import check_writable, replacing
from flavtag.cli import console, inputs
from flavtag.cli.comparing import Comparison
from flavtag.cli.folder import Folder, is_folder, settings_digest
from flavtag.cli.pipeline import Pipeline
from flavtag.cli.settings import CHAIN_OPTIONS, read_text
from flavtag.errors import FlavtagError
from flavtag.io import check_destination
from flavtag.io.locations import is_url
from flavtag.tagging import Evaluation, TrainingSettings, mistag_comparison, training_arrays
from flavtag.tagging.api import PAPERS_TAGGER
from flavtag.tagging.report import format_mistags
from flavtag.tagging.roc import Mistag

_PLOT_FORMATS = (".png", ".pdf", ".svg")


def demo(arguments: Namespace) -> None:
    _check_plot(arguments.output)
    events, chain = flavtag.example("zqq"), flavtag.LCFIPlus(n_jets=2)
    flavtag.tag(flavtag.reconstruct(events[:10], chain))  # compiles, or loads what was compiled
    start = time.perf_counter()
    tagged = flavtag.tag(flavtag.reconstruct(events, chain))
    seconds = time.perf_counter() - start
    print(
        f"Tagged {len(events)} simulated Z decays to b, c and light quarks "
        f"in {1e3 * seconds:.0f} ms ({1e6 * seconds / len(events):.0f} microseconds an event).\n"
    )
    _report(flavtag.evaluate(tagged), arguments.output)


def tag(arguments: Namespace) -> None:
    output = Path(arguments.output)
    if is_folder(arguments.output) and not is_url(arguments.output):
        _tag_into_folder(arguments, output)
        return
    _refuse(arguments, "one output file, whose name gives the format", "format")
    check_destination(arguments.output)
    with Pipeline(arguments, tagging=True, reuse=False) as pipeline:
        pipeline.write(output)
    pipeline.report_flags()
    print(f"Wrote {pipeline.n_events} tagged events to {output}")


def _tag_into_folder(arguments: Namespace, path: Path) -> None:
    with Pipeline(arguments, tagging=True, reuse=False, apart=True) as pipeline:
        sources = {inputs.identity(source.name): source for source in pipeline.sources}.values()
        names, suffix = [source.name for source in sources], f".{arguments.format or 'parquet'}"
        folder = Folder(path, suffix, settings_digest(pipeline.job), names)
        plans = []
        for source in sources:
            with pipeline.blaming(source.name):
                plans.append(folder.plan(source))
        pipeline.sources = [source for source in plans if source]
        if pipeline.sources:
            pipeline.write_each(folder)
    pipeline.report_flags()
    n_skipped, n_failed = plans.count(None), len(pipeline.failures)
    print(
        f"Wrote {pipeline.n_events} tagged events in {_files(len(pipeline.sources))} to {path}"
        + (f", and skipped {_files(n_skipped)} already finished" if n_skipped else "")
    )
    if n_failed:
        for failure in pipeline.failures:
            console.say(f"error: {failure}")
        raise FlavtagError(f"{_files(n_failed)} failed; a rerun does only what is missing")


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count} files"


def evaluate(arguments: Namespace) -> None:
    _check_plot(arguments.output)
    with Pipeline(arguments, tagging=True, reuse=True) as pipeline:
        comparison = Comparison(arguments.compare, arguments.scores)
        evaluation = flavtag.evaluate(comparison.watching(pipeline))
    pipeline.report_flags()
    taggers = comparison.evaluations(evaluation)
    print()
    _report(evaluation, arguments.output, taggers if len(taggers) > 1 else None)


def export(arguments: Namespace) -> None:
    check_writable(arguments.output)
    if arguments.output.suffix.lower() != ".parquet":
        raise FlavtagError(
            f"the arrays go in a Parquet file: name it so, unlike {arguments.output}"
        )
    with (
        Pipeline(arguments, tagging=True, reuse=True) as pipeline,
        replacing(arguments.output) as temporary,
    ):
        # Plain Arrow types, since other programs read this file.
        ak.to_parquet_row_groups(map(training_arrays, pipeline), temporary, extensionarray=False)
    pipeline.report_flags()
    print(f"Wrote the jets of {pipeline.n_events} events to {arguments.output}")


def simulate(arguments: Namespace) -> None:
    check_destination(arguments.output)
    lines = read_text(arguments.pythia_file).splitlines() if arguments.pythia_file else []
    chunks = flavtag.simulation.simulate_chunks(
        arguments.process,
        arguments.events,
        detector=arguments.detector,
        seed=arguments.seed,
        energy=arguments.energy,
        settings=lines + arguments.pythia,
        pileup=arguments.pileup,
        data=arguments.data,
    )

    def with_progress() -> Iterator[ak.Array]:
        with console.bar(arguments.events, "simulating") as bar:
            for chunk in chunks:
                yield chunk
                bar.update(len(chunk))

    flavtag.write(with_progress(), arguments.output)
    print(f"Wrote {arguments.events} events to {arguments.output}")


def train(arguments: Namespace) -> None:
    from flavtag.chains import recipes

    check_writable(arguments.output)
    if bool(arguments.files) == bool(arguments.mixture):
        raise FlavtagError("give either files to train on, or --mixture FOLDER")
    given = {"n_rounds": arguments.rounds, "max_depth": arguments.depth, "seed": arguments.seed}
    given |= {"n_epochs": arguments.epochs, "learning_rate": arguments.learning_rate}
    settings = TrainingSettings(**{k: v for k, v in given.items() if v is not None})
    kind = arguments.tagger or ("network" if arguments.fine_tune else None)
    checkpoint = Path(f"{arguments.output}.checkpoint") if kind == "network" else None
    with closing(console.Stages()) as progress:
        if arguments.mixture:
            _refuse(arguments, "--mixture", "fine_tune", *_FILE_OPTIONS)
            kind = kind or PAPERS_TAGGER[arguments.chain or "lcfiplus"]
            scale = arguments.mixture_scale or 1.0
            tagger = recipes.train_on_mixture(
                *(kind, arguments.chain, arguments.mixture, scale, settings),
                *(arguments.workers, progress, checkpoint),
            )
        else:
            _refuse(arguments, "files", "mixture_scale")
            with Pipeline(arguments, tagging=False, reuse=True) as pipeline:
                tagger = flavtag.train(
                    pipeline,
                    kind,
                    settings,
                    progress,
                    fine_tune=arguments.fine_tune,
                    checkpoint=checkpoint,
                )
            pipeline.report_flags()
    tagger.save(arguments.output)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    print("\nOn the tenth of the events that was held out:")
    print(format_mistags(Mistag(**row) for row in tagger.info["validation"]))
    print(f"\nWrote {tagger} to {arguments.output}")


_FILE_OPTIONS = (
    *CHAIN_OPTIONS,
    "b_field",
    "beamspot",
    "beamspot_centre",
    "config",
    "collection",
    "flavors",
    "scheduler",
)


def _refuse(arguments: Namespace, mode: str, *options: str) -> None:
    for name in options:
        if getattr(arguments, name) not in (None, []):
            raise FlavtagError(f"--{name.replace('_', '-')} does not go with {mode}: leave it out")


def calibrate(arguments: Namespace) -> None:
    from flavtag.cli.calibrate import run  # late, to spare the other commands hist and SciPy

    run(arguments)


def _check_plot(path: Path) -> None:
    check_writable(path)
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise FlavtagError(
            f"cannot write the plot {path}: end its name in {', '.join(_PLOT_FORMATS)}"
        )


def _report(
    evaluation: Evaluation, plot_path: Path, taggers: Mapping[str, Evaluation] | None = None
) -> None:
    print(evaluation)
    if curves := evaluation.rocs():
        if taggers:
            print(f"\n{mistag_comparison(taggers)}")
        plot = flavtag.plot
        figure = plot.comparison_figure(taggers) if taggers else plot.roc_figure(curves)
        with replacing(plot_path) as temporary:
            figure.savefig(temporary, dpi=120)
        print(f"\nWrote the ROC curves to {plot_path}")
