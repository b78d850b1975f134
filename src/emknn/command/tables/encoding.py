"""Which encoding a file's bytes are in: chardet's verdict, where it is clear."""

import re

import chardet

from emknn.command.console import Refusal

SAMPLE_BYTES = 16_000_000
_READ = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_READ += ["cp1252", "gb18030", "big5hkscs", "cp932"]
_ASKED_ABOUT = "cp949"  # Korean would pass for Chinese if left out, and a few Chinese words for it
# Set on English files with a few words or signs of each encoding: see docs/benchmarks/command.md.
_RIVAL_SHARE, _LEAST_CONFIDENCE, _TELLING_BYTES = 0.5, 0.02, 60
_ASCII_RUN, _MOST_CUTS = re.compile(rb"[\x01-\x7f]{8,}"), 5000


def _ends(run: re.Match[bytes]) -> bytes:
    """An even number of bytes goes, so that UTF-16 stays in step."""
    return run[0][:3] + b"  "[len(run[0]) % 2 :] + run[0][-3:]


def encoding_of(data: bytes) -> str | None:
    """The name of a codec, or None if `data` is not text."""
    # chardet weighs only its first 16 kB, where plain ASCII would drown the bytes that tell.
    excerpt = data if data.isascii() else _ASCII_RUN.sub(_ends, data, _MOST_CUTS)
    guesses = chardet.detect_all(
        excerpt,
        ignore_threshold=True,
        max_bytes=SAMPLE_BYTES,
        include_encodings=[*_READ, _ASKED_ABOUT],
        no_match_encoding=None,
        compat_names=False,
    )
    best, confidence = guesses[0]["encoding"], guesses[0]["confidence"]
    close = [g["encoding"] for g in guesses if g["confidence"] > _RIVAL_SHARE * confidence]
    poor = confidence < _LEAST_CONFIDENCE and len(excerpt) > _TELLING_BYTES
    if len(close) != 1 or poor or best == _ASKED_ABOUT:
        likely = f" (perhaps {' or '.join(map(str, close))})" if close and not poor else ""
        raise Refusal(
            f"cannot tell its encoding{likely}. Save it as UTF-8, or name the encoding with "
            "--encoding: gb18030 or cp950 for Chinese, cp932 Japanese, cp949 Korean, cp1252 "
            "Western European, cp1250 Central European, cp1251 Cyrillic"
        )
    return "utf-8" if best == "ascii" else best  # beyond the sample there may be more than ASCII
