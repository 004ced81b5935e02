"""`boneage evaluate`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from boneage.cli import options
from boneage.cli.research import Images, Manifest, read_cases
from boneage.cli.terminal import progress_bars, say, say_json, say_table
from boneage.errors import InputError
from boneage.models.choice import ModelChoice

_MOST_GROUPS = 200


def evaluate(
    manifest: Manifest,
    images: Images = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="A shipped method. May be repeated.")
    ] = None,
    model: options.Model = None,
    compare: Annotated[
        list[str] | None,
        Option(metavar="NAME|DIR", help="Score this method or bundle too. May be repeated."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score each of this column's values.")
    ] = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    device: options.Device = None,
    as_json: options.Json = False,
    csv: options.Csv = None,
    record: Annotated[bool, Option("--record", help="Add the scores to the model's card.")] = False,
    page: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write charts and the worst cases here.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Score a model, or several side by side, against a manifest's labels."""
    from boneage.models.bundle import Bundle
    from boneage.models.model import Model
    from boneage.settings import load_settings
    from boneage.tables.results import results_table
    from boneage.training import comparison, evaluation
    from boneage.training.evaluation_page import evaluation_page

    first, others = (method[0], method[1:]) if method else (None, [])
    choice = ModelChoice.of(load_settings(config, method=first, model=model, device=device))
    choices = [choice, *(_named(each, choice) for each in [*others, *(compare or ())])]
    cases = read_cases(manifest, images, column, sheet, by=by)
    if len({case.group for case in cases}) > _MOST_GROUPS:
        raise InputError(f"the column {by!r} has over the limit of {_MOST_GROUPS} values")
    if csv and csv.exists() and csv.samefile(manifest):
        raise InputError(f"{csv} is the manifest itself; name another file for the results")
    models = [Model(replace(each, threads=1)) for each in choices]
    with results_table(csv, comparison.IMAGE_COLUMNS) if csv else nullcontext() as add_row:
        with progress_bars() as progress:
            results = [evaluation.evaluate(each, cases, progress) for each in models]
        if add_row:
            for row in (row for each in results for row in comparison.image_rows(each, cases)):
                add_row(None, row)
    results = [replace(each, is_grouped=by is not None) for each in results]
    all_scores = [each.scores() for each in results]
    if record:
        for each, scores in zip(choices, all_scores, strict=True):
            Bundle.chosen(each).record_scores(manifest.name, scores)
    for place, scores in enumerate(all_scores):
        if earlier := results[:place]:
            scores["differences"] = [comparison.difference(results[place], e) for e in earlier]
        (say_json if as_json else _say_scores)(scores)
    if len(results) > 1 and not as_json:
        say("Paired differences, in months:")
        headings, *rows = comparison.difference_table(all_scores)
        say_table(headings, rows)
    if page:
        page.write_text(evaluation_page(results[0], models[0], manifest.name), encoding="utf-8")


def _named(name: str, like: ModelChoice) -> ModelChoice:
    """A shipped method, or else a bundle's folder."""
    from boneage.models.bundle import shipped_methods

    if name in shipped_methods() or not Path(name).is_dir():
        return replace(like, method=name, folder=None)
    return replace(like, method=None, folder=Path(name))


def _say_scores(scores: dict[str, Any]) -> None:
    from boneage.training.evaluation import score_table

    say(
        f"Model {scores['method']} {scores['model_version']} on {scores['images']} images "
        f"({scores['rejected']} rejected, {scores['unreadable']} unreadable), in months:"
    )
    headings, *rows = score_table(scores)
    say_table(headings, rows)
    if scores["icc"] is not None and scores["icc_interval"]:
        say(
            "ICC(2,1): {:.3f} (95% CI {:.3f} to {:.3f})".format(
                scores["icc"], *scores["icc_interval"]
            )
        )
    for name, share in scores["method_scores"].items():
        say(f"{name.replace('_', ' ').capitalize()}: {share:.1%}")
