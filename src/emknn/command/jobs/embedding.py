"""embed."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.backend.files import write_whole
from emknn.command.console import Refusal, count, from_extra, note, progress
from emknn.command.inputs.dataset import Dataset, Input, read_dataset
from emknn.command.jobs import Settings
from emknn.command.jobs.vectors import dense_vectors, sparse_vectors, standardised
from emknn.command.report.page import colour
from emknn.command.tables.write import beside, check_format, check_outputs, write_tables

EXACT_ROWS = 5000
LANDMARKS = 200
LONGEST_LEGEND = 30
# Without these entries the files would carry the time at which they were made.
_PICTURE_METADATA = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
)


def embed(
    given: Input,
    settings: Settings,
    dimensions: int,
    neighbours: int,
    landmarks: int | None,
    output: Path | None,
    picture: Path | None,
) -> None:
    if picture is None and find_spec("matplotlib"):
        picture = beside(output, "", ".png")
    elif picture is None:
        note("No picture: that needs matplotlib, which comes with the extra emknn[cli].")
    if picture:
        from_extra("matplotlib", "The picture")
        if picture.suffix.lower() not in _PICTURE_METADATA:
            raise Refusal(f"cannot draw {picture.name}: end the name in .png, .svg or .pdf")
    check_format(output)
    check_outputs(given.paths, [output, picture])
    data = read_dataset(given, needs_labels=False)
    n = len(data.table)
    if n <= dimensions:
        raise Refusal(f"{count(n, 'row')} cannot span {count(dimensions, 'dimension')}")
    if landmarks is None and n > EXACT_ROWS:
        landmarks = LANDMARKS
        note(f"Measuring paths from {landmarks} landmark rows; --landmarks changes that.")

    with progress("Embedding", "stages", 2) as advance:
        if data.is_text:
            X = dense_vectors(sparse_vectors(data, settings)[0], settings)
        else:
            X = standardised(data, settings.standardise)[0]
        advance(1)
        coordinates = emknn.Isomap(
            n_neighbors=min(neighbours, n - 1),
            n_components=dimensions,
            n_landmarks=landmarks if landmarks and landmarks < n else None,
            n_jobs=settings.n_jobs,
        ).fit_transform(X)
    added = {f"isomap_{axis + 1}": values for axis, values in enumerate(coordinates.T)}
    write_tables(output, [data.table.with_columns(added)])
    if picture:
        _draw(picture, data, coordinates)


def _draw(path: Path, data: Dataset, coordinates: NDArray) -> None:
    matplotlib = from_extra("matplotlib", "The picture")
    installed = from_extra("matplotlib.font_manager", "The picture").get_font_names()
    style = {
        "font.family": ["DejaVu Sans", *(name for name in _CHINESE_FONTS if name in installed)],
        "text.parse_math": False,  # a label with $ in it is text
        "svg.hashsalt": "emknn",
    }
    n = len(coordinates)
    x, y = coordinates[:, 0], coordinates[:, 1] if coordinates.shape[1] > 1 else np.zeros(n)
    names, codes = (data.labels.names, data.labels.codes) if data.labels else ([], np.full(n, -1))
    with matplotlib.rc_context(style):
        figure = from_extra("matplotlib.figure", "The picture").Figure((9, 6), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": "isomap_1", "ylabel": "isomap_2"})
        axes.set_title(f"Isomap of {data.name}")
        axes.set_aspect("equal", "datalim")

        def dots(code: int, paint: str) -> object:
            rows = codes == code
            size = np.clip(200 / np.sqrt(max(1, (codes >= 0).sum() if code >= 0 else n)), 1, 6)
            look = {"color": paint, "ms": size, "mew": 0, "alpha": 0.8, "rasterized": n > 10_000}
            return axes.plot(x[rows], y[rows], "o", **look)[0]

        dots(-1, "#b9bfc7" if names else colour(0))
        handles = [dots(code, colour(code)) for code in range(len(names))]
        if 0 < len(names) <= LONGEST_LEGEND:
            legend = figure.legend(
                handles, [name[:30] for name in names], loc="outside right upper"
            )
            for handle in legend.legend_handles:
                handle.set_markersize(7)
        with write_whole(path) as stream:
            kind = path.suffix.lower()
            figure.savefig(stream, format=kind[1:], dpi=130, metadata=_PICTURE_METADATA[kind])
    note(f"Drew {path}.")
