"""classify, train and predict."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import emknn
from emknn.command.console import Refusal, count, listing, note, progress
from emknn.command.inputs.columns import ask_for, label_by_name, named_column
from emknn.command.inputs.dataset import Input, joined_texts, read_dataset, text_columns
from emknn.command.inputs.margins import refuse_margins
from emknn.command.inputs.numbers import numeric_columns, read_numbers
from emknn.command.jobs import Settings
from emknn.command.jobs.fitting import (
    N_SUGGESTIONS,
    fit_method,
    note_fit,
    prediction_columns,
    usable_labels,
)
from emknn.command.report.method import write_method_report
from emknn.command.tables.read import read_batches
from emknn.command.tables.table import Table, plain
from emknn.command.tables.write import check_format, check_outputs, write_tables


def classify(
    given: Input, settings: Settings, output: Path | None, report: Path | None, threshold: float
) -> None:
    check_format(output)
    check_outputs(given.paths, [output, report])
    data = read_dataset(given, needs_labels=True)
    labels = usable_labels(data, settings)
    model = fit_method(data, labels.codes, settings)
    added = prediction_columns(labels.classes, model.label_distributions_, threshold)
    write_tables(output, [data.table.with_columns(added)])
    suggestions = model.suggest(N_SUGGESTIONS)
    note_fit(data, labels, model, suggestions)
    if unsure := added["predicted_label"].count(None):
        note(f"Left {count(unsure, 'row')} with a confidence below {threshold:g} unlabelled.")
    if report:
        write_method_report(report, data, labels, model, suggestions, settings, threshold=threshold)


def train(given: Input, settings: Settings, output: Path, keep_documents: bool) -> None:
    check_outputs(given.paths, [output])
    data = read_dataset(given, needs_labels=True)
    labels = usable_labels(data, settings)
    y = np.array([*labels.names, None], dtype=object)[labels.codes]
    model = fit_method(data, y, settings, keep_documents)
    note_fit(data, labels, model, model.suggest(N_SUGGESTIONS))
    if not data.is_text:
        model.feature_names_in_ = np.array(data.features, dtype=object)
    emknn.save(model.set_params(verbose=False, n_jobs=None).compact(), output)
    note(f"Saved the model as {output}.")


def predict(
    model: Path, given: Input, settings: Settings, output: Path | None, threshold: float
) -> None:
    check_format(output)
    check_outputs([model, *given.paths], [output])
    classifier = emknn.load(model)
    if not (hasattr(classifier, "classes_") and hasattr(classifier, "predict_proba")):
        raise Refusal(f"{model} holds a {type(classifier).__name__}, not a fitted classifier")
    classifier.set_params(n_jobs=settings.n_jobs)
    if isinstance(classifier, emknn.EMKNNClassifier):
        threshold = threshold or classifier.threshold
    write_tables(output, _predicted_batches(classifier, given, threshold))


def _predicted_batches(classifier: Any, given: Input, threshold: float) -> Iterator[Table]:
    is_text = isinstance(classifier, emknn.TextClassifier)
    # Columns are matched by name here, so the estimator need not ask for a data frame.
    names = vars(classifier).pop("feature_names_in_", None)
    classes, n_rows = classifier.classes_.tolist(), 0
    with progress("Labelling", "rows") as advance:
        for table in read_batches(given.source):
            if not n_rows:
                refuse_margins(table)
                columns = _texts(table, given) if is_text else _features(table, classifier, names)
            if is_text:
                samples: Any = joined_texts(table, columns)
            else:
                samples = read_numbers(table, columns, given.decimal_comma)
            added = prediction_columns(classes, classifier.predict_proba(samples), threshold)
            yield table.with_columns(added, quiet=n_rows > 0)
            n_rows += len(table)
            advance(len(table))
    note(f"Labelled {count(n_rows, 'row')} from {listing([table.names[c] for c in columns], 8)}.")


def _texts(table: Table, given: Input) -> list[int]:
    if columns := text_columns(table, given):
        return columns
    raise ask_for(table, "cannot tell which column holds the texts", "--text-column")


def _features(table: Table, classifier: Any, names: Any) -> list[int]:
    if names is None:
        columns = numeric_columns(table, label_by_name(table))
        if len(columns) != classifier.n_features_in_:
            raise Refusal(
                f"the model takes {count(classifier.n_features_in_, 'numeric column')}, "
                f"but the input has {len(columns)}: {listing([table.names[c] for c in columns])}"
            )
        return columns
    present = set(map(plain, table.names))
    if missing := [name for name in names if plain(name) not in present]:
        raise Refusal(
            f"the model needs the columns {listing(missing)}; the input has {listing(table.names)}"
        )
    return [named_column(table, name, "") for name in names]
