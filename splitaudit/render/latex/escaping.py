"""Any text as ASCII that LaTeX prints, and never runs.

It uses only what LaTeX has without a package, in its default font encoding too. The tables of
libraries such as pylatexenc need further packages and encodings for many characters.
"""

# ruff: noqa: RUF001, RUF002

import re
import unicodedata

from splitaudit.render.text import printable

_MAY_BREAK, _NO_LIGATURE = "\0", "\1"  # `printable` leaves neither in a text.
_GREEK = {
    letter: name.title() if letter.isupper() else name.lower()
    for letter in "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
}
_MATHS = {
    "±": "pm",
    "†": "dagger",
    "×": "times",
    "·": "cdot",
    "≤": "leq",
    "≥": "geq",
    "→": "rightarrow",
}
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l"}
_NAMED = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater"}
_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "{}$&#_%"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # They could be read as options of \\ or a rule.
    **{sign: rf"\text{name}{{}}" for sign, name in (_NAMED | {"|": "bar"}).items()},
    **{sign: rf"\{name}{{}}" for sign, name in (_LETTERS | {"Ł": "L", "ı": "i"}).items()},
    **{sign: rf"$\{name}$" for sign, name in (_GREEK | _MATHS).items()},
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    "–": "--",
    "—": "---",
    "−": "$-$",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    _MAY_BREAK: r"\allowbreak{}",
    _NO_LIGATURE: "{}",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


def escape(text: str) -> str:
    r"""The text for LaTeX. A character that pdflatex has no glyph for becomes its code point.

    >>> print(escape("α_é & 中"))
    $\alpha$\_\'{e} \& {[}U+4E2D{]}\allowbreak{}
    """
    text = unicodedata.normalize("NFC", printable(re.sub(r"\s", " ", text)))
    text = re.sub(r"[^ ]{22,}", _breakable, text)
    text = re.sub(r"([-',])(?=\1)", rf"\1{_NO_LIGATURE}", text)
    return "".join(map(_character, text))


def _breakable(word: re.Match[str]) -> str:
    """A long word with places to break it: after punctuation, or else every dozen characters."""
    return _MAY_BREAK.join(re.findall(r".{1,11}?[_/=-]|.{1,12}", word[0]))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFKD", character)
    base, marks = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and all(map(unicodedata.combining, marks)):
        for mark in filter(_ACCENTS.get, marks):  # The others need another font encoding.
            base = f"\\{_ACCENTS[mark]}{{{base}}}"
        return base
    if all(part in _SYMBOLS or part.isascii() for part in parts):  # As in ² or a ligature.
        return "".join(map(_character, parts))
    return rf"{{[}}U+{ord(character):04X}{{]}}\allowbreak{{}}"
