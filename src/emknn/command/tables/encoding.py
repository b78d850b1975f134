"""Which encoding a file's bytes are in, by one call to chardet."""

import chardet

from emknn.command.console import Refusal

SAMPLE_BYTES = 16_000_000
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_ENCODINGS += ["cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949"]


def encoding_of(data: bytes) -> str | None:
    """The name of a codec, or None if `data` is not text."""
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=SAMPLE_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )
    best, *others = (guess["encoding"] for guess in guesses)
    if best == "cp1252" and "gb18030" in others:  # English outweighs a few Chinese words
        raise Refusal(
            "cannot tell its encoding: it could be Western or East Asian. Save it as UTF-8, or "
            "name the encoding with --encoding: cp1252 for Western European, gb18030 or cp950 "
            "for Chinese, cp932 for Japanese, cp949 for Korean"
        )
    return "utf-8" if best == "ascii" else best  # beyond the sample there may be more than ASCII
