"""Put a report's content, style and scripts into one file."""

import base64
import colorsys
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import emknn
from emknn.backend.files import write_whole
from emknn.command.console import note

_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_PALETTE = (
    "#2f6fd0 #e8832a #2a9d5c #d8434e #8a5cd0 #15a6b8 #d45fb0 #8c6239 #a5a514 #27408b "
    "#f2b705 #0d6b57 #8f1d3f #74b3f0 #7cc25b #f5968a #5a2d82 #c49a6c #566573 #b9a0ea"
)


def colour(number: int) -> str:
    """The colour of a class or cluster. Past the palette, hues step by the golden angle."""
    if number < len(palette := _PALETTE.split()):
        return palette[number]
    rgb = colorsys.hls_to_rgb(number * 0.381966 % 1, 0.35 + 0.12 * (number % 3), 0.65)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def as_json(value: Any) -> bytes:
    """JSON without a <, so that no text in it can close the element that holds it."""
    return _JSON.encode(value).replace("<", "\\u003c").encode(errors="replace")


def write_page(path: Path, content: dict[str, Any]) -> None:
    """Write the page that shows `content`."""

    def asset(name: str) -> str:
        return files("emknn.command.report").joinpath(name).read_text("utf-8")

    script = "\n".join(map(asset, ("elements.js", "map.js", "sections.js")))
    page = Template(asset("page.html")).substitute(
        style=asset("page.css"),
        script=script,
        # The page's policy lets this script run and no other, and nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=as_json(content).decode(),
        version=emknn.__version__,
    )
    with write_whole(path) as stream:
        stream.write(page.encode())
    note(f"Wrote the report {path}.")
