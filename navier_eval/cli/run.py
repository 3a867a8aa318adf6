"""`navier-eval run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from navier_eval.cli import inputs
from navier_eval.cli.progress import progress_display


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    gpu = "gpu"


def run(
    prediction: inputs.Prediction = None,
    target: inputs.Target = None,
    config: inputs.ConfigFile = None,
    suite: Annotated[
        list[str] | None, typer.Option("-s", "--suite", help="A suite, by name or as a YAML file.", metavar="SUITE")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option("-m", "--metric", help="A metric; see `navier-eval metrics`.", metavar="METRIC")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(help="Give rows by variable, channel, sample, step, member or region.", metavar="NAME"),
    ] = None,
    output: Annotated[
        list[Path] | None, typer.Option("-o", "--output", help="Write a .json, .csv or .html report.", metavar="FILE")
    ] = None,
    dims: inputs.Dims = None,
    variable: inputs.Variables = None,
    mask: inputs.MaskFile = None,
    climatology: inputs.Climatology = None,
    plugin: inputs.Plugins = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Give 95% intervals, and keep what `compare` needs.")
    ] = False,
    reference: Annotated[
        list[str] | None, typer.Option(help="Give skill against persistence or climatology.", metavar="NAME")
    ] = None,
    worst: Annotated[int | None, typer.Option(help="List the worst samples.", metavar="N")] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Exit 1 if the result is worse than this JSON report.", metavar="REPORT")
    ] = None,
    tolerance: Annotated[
        str | None, typer.Option(help="How much worse than the baseline a row may be, as in 2%.", metavar="SHARE")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where to compute.")] = Device.auto,
    workers: Annotated[int | None, typer.Option(min=1, help="Threads. By default, one a core.", metavar="N")] = None,
) -> None:
    """Score a prediction against its target."""
    from navier_eval.cli.conclusion import Conclusion
    from navier_eval.engine.execution import Resources
    from navier_eval.evaluation import Evaluation

    loaded = inputs.configured(
        config,
        dims,
        variable,
        prediction=prediction,
        target=target,
        suite=inputs.names(suite),
        metrics=inputs.names(metric),
        by=inputs.names(by),
        mask=mask,
        climatology=climatology,
        intervals=intervals or None,
        references=inputs.names(reference),
        worst=worst,
    )
    conclusion = Conclusion(output or [], baseline, loaded.config.rules, tolerance)
    evaluation = Evaluation(loaded, plugin or [], Resources(device.value, workers))
    conclusion.check(evaluation.files, evaluation.metric_names)
    with progress_display() as progress:
        report = evaluation.run(progress)
    conclusion.draw(report)
