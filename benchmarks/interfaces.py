"""Start-up, the command line, the coffea processors and training."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

from samples import PILEUP, SAMPLES, Z
from timing import Row, Target, cost_of_python, timed_row

import flavtag
from flavtag.calibration import CalibrationSettings

_TABLES = Path(__file__).parents[1] / "data/calibration"
_TRAINING, _ROUNDS = {Z: 4000, PILEUP: 1000}, 5  # events, and rounds


def _command(name, sample, size, *arguments, **environment):
    cost = cost_of_python("-m", "flavtag", *arguments, **environment)
    return Row(f"flavtag {name}", sample, size, *cost, interface="Command line")


def _chain_options(sample):
    is_d0 = isinstance(sample.chain, flavtag.D0)
    return ("--chain", "d0") if is_d0 else ("--jets", sample.chain.n_jets)


def _tag(name, sample, plan, size, folder, *options, **environment):
    files = sample.file(plan, size, ".parquet"), "-o", Path(folder, "tagged.parquet")
    arguments = "tag", *files, *_chain_options(sample), *options
    return _command(name, sample.name, size, *arguments, **environment)


def measure_startup(plan):
    for name, limit, arguments in (
        ("import flavtag", 1.5, ("-c", "import flavtag")),
        ("The same, loading read and tag", 1.5, ("-c", "from flavtag import read, tag")),
        ("flavtag --help", 0.3, ("-m", "flavtag", "--help")),
    ):
        yield Target(name, min(cost_of_python(*arguments).seconds for _ in range(3)), limit, "s")
    with tempfile.TemporaryDirectory() as folder:
        runs = [_tag("tag", Z, plan, plan.pick(20, 1000), folder).seconds for _ in range(2)]
    yield Target(f"flavtag tag on 1,000 events, {Z.name}", min(runs), 5, "s")


def measure_compiling(plan):
    for sample in plan.pick((), (Z, PILEUP)):
        with tempfile.TemporaryDirectory() as folder:
            row = _tag("tag, first run", sample, plan, 10, folder, NUMBA_CACHE_DIR=folder)
        yield row
        yield Target(
            f"The first run, compiling the {sample.chain.name} chain", row.seconds, 60, "s"
        )


def measure_commands(plan):
    usual = plan.pick(40, 1000)
    with tempfile.TemporaryDirectory() as folder:
        for sample in SAMPLES:
            default, *others = sample.taggers(plan)
            for size in sample.file_sizes(plan):
                yield _tag(f"tag, {default}", sample, plan, size, folder)
            for kind in others:
                yield _tag(f"tag, {kind}", sample, plan, usual, folder, "--tagger", kind)
        events = Z.file(plan, usual, ".parquet"), *_chain_options(Z)
        tables = (_TABLES / f"{name}.parquet" for name in ("data", "simulation"))
        for name, sample, size, output, arguments in (
            ("evaluate", Z.name, usual, "roc.png", events),
            ("export", Z.name, usual, "jets.parquet", events),
            ("simulate", Z.name, usual, "events.parquet", ("zqq", "-n", usual)),
            ("demo", "The example", len(flavtag.example()), "demo.png", ()),
            (
                "calibrate",
                "data/calibration",
                0,
                "",
                (*tables, "--config", _TABLES / "settings.toml"),
            ),
        ):
            yield _command(name, sample, size, name, *arguments, "-o", Path(folder, output))
        events = Z.file(plan, _TRAINING[Z], ".parquet"), *_chain_options(Z), "--tagger", "lcfiplus"
        arguments = "train", *events, "--rounds", _ROUNDS, "-o", Path(folder, "tagger.zip")
        yield _command(f"train, lcfiplus, {_ROUNDS} rounds", Z.name, _TRAINING[Z], *arguments)


def measure_coffea(plan):
    from coffea.nanoevents import BaseSchema
    from coffea.processor import IterativeExecutor, Runner

    runner = Runner(IterativeExecutor(), schema=BaseSchema, chunksize=5000)

    def run_quietly(fileset, processor):
        with contextlib.redirect_stdout(io.StringIO()):  # its progress bars
            runner(fileset, processor_instance=processor)

    for sample in SAMPLES:
        processors = {"TagProcessor": flavtag.processor.TagProcessor(sample.chain)}
        if sample is PILEUP:
            counting = flavtag.processor.CountProcessor(
                CalibrationSettings(), sample.chain, "mva-bl"
            )
            processors["CountProcessor"] = counting
        for name, processor in processors.items():

            def job(size, processor=processor, sample=sample):
                fileset = {"events": {"files": {str(sample.file(plan, size, ".root")): "Events"}}}
                return partial(run_quietly, fileset, processor)

            job(1)()
            for size in sample.file_sizes(plan):
                yield timed_row(name, sample.name, size, job(size))._replace(interface="coffea")


def measure_training(plan):
    with tempfile.TemporaryDirectory() as folder:
        for sample, size in _TRAINING.items():
            reco = flavtag.reconstruct(sample.events(plan, size), sample.chain)
            for kind in sample.taggers(plan):
                made, path = [], Path(folder, "tagger.zip")
                length = {"n_epochs": 1} if kind == "network" else {"n_rounds": _ROUNDS}
                settings = flavtag.tagging.TrainingSettings(**length)

                def train(reco=reco, kind=kind, made=made, settings=settings):
                    made.append(flavtag.train(reco, kind, settings))

                name = f"train, {kind}, " + (
                    "1 epoch" if kind == "network" else f"{_ROUNDS} rounds"
                )
                yield timed_row(name, sample.name, len(reco), train, repeats=2, patience=5.0)
                made[0].save(path)
                load = partial(flavtag.load_tagger, path)
                yield timed_row(f"load_tagger, that {kind}", sample.name, len(reco), load)
        fit = partial(flavtag.tagging.fit_resolution_functions, reco)
        yield timed_row("fit_resolution_functions", PILEUP.name, len(reco), fit)
