"""What the tokeniser knows of Unicode: a table with one entry a code point, filled on first sight.

An entry holds the folded character (bits 0-20), its kind (24-26) and two flags. The kernel folds
by this table. Only a document with a character that expands, or joins its neighbour, goes through
`fold`, which is slow and holds the GIL.
"""

import sys
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from emknn.kernels import kernels

SEPARATOR, SYMBOL, SYLLABLE, UNSPACED_LETTER, LETTER, IGNORED = range(6)  # as in terms.pxi
_KIND_SHIFT = 24
_KNOWN, _FOLDS_ALONE = 1 << 27, 1 << 28

# Scripts that do not space their words, by how their characters' names start. Korean does, but
# glues particles on, so it too is better read in pairs of syllables.
_SYLLABIC = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL SYLLABLE", "YI ", "BOPOMOFO")
_UNSPACED = ("THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI", "JAVANESE", "BALINESE")
_JOINING_JAMO = ("HANGUL JUNGSEONG", "HANGUL JONGSEONG")

CODEC = f"utf-32-{sys.byteorder[0]}e"
alphabet = np.zeros(sys.maxunicode + 1, np.uint32)


def fold(text: str) -> str:
    """Compatibility normalisation (NFKC) and case folding."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))  # Turkish İ


def kind_of(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if name.startswith("VARIATION SELECTOR") or (category == "Cf" and character != "\u200b"):
        return IGNORED  # soft hyphens, joiners and direction marks; U+200B is a space
    if category in {"So", "Sc"} and character != "\ufffd":
        return SYMBOL
    if category[0] not in "LMN":
        return SEPARATOR
    if name.startswith(_SYLLABIC):
        return SYLLABLE
    return UNSPACED_LETTER if name.startswith(_UNSPACED) else LETTER


def _entry(code: int) -> int:
    character = chr(code)
    folded = fold(character)
    if len(folded) > 1:
        alone = all(kind_of(part) == SEPARATOR for part in folded)  # such as an ellipsis
        folded = " " if alone else character
    else:
        name = unicodedata.name(folded, "")
        alone = unicodedata.category(folded)[0] != "M" and not name.startswith(_JOINING_JAMO)
    return ord(folded) | kind_of(folded) << _KIND_SHIFT | _KNOWN | _FOLDS_ALONE * alone


def code_points(texts: Sequence[str]) -> tuple[NDArray, NDArray]:
    """The texts end to end, and their len(texts) + 1 starts."""
    starts = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=starts[1:])
    return np.frombuffer("".join(texts).encode(CODEC, "surrogatepass"), np.uint32), starts


def readable(texts: Sequence[str], folded: bool = False) -> tuple[NDArray, NDArray]:
    """code_points of the texts, in a form that `alphabet` covers and folds one by one."""
    text, starts = code_points(texts)
    missing = np.empty(len(texts), np.uint32)
    kernels(np.float32).mark_documents(text, starts, alphabet, missing)
    if (missing & _KNOWN).any():
        new = np.flatnonzero(np.bincount(text[alphabet[text] == 0]))
        alphabet[new] = [_entry(code) for code in new.tolist()]
        kernels(np.float32).mark_documents(text, starts, alphabet, missing)
    in_context = (missing & _FOLDS_ALONE).astype(bool)
    if folded or not in_context.any():
        return text, starts
    pairs = zip(texts, in_context.tolist(), strict=True)
    return readable([fold(one) if needed else one for one, needed in pairs], folded=True)
