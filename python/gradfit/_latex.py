"""Any text as LaTeX that prints it, with any engine and no package."""

import re
import unicodedata

from gradfit._printing import printable

_SIGNS = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    sign: f"\\text{name}{{}}"
    for sign, name in {
        "\\": "backslash",
        "^": "asciicircum",
        "~": "asciitilde",
        "`": "asciigrave",
        "<": "less",
        ">": "greater",
        "|": "bar",
    }.items()
}
# Beyond ASCII, what pdfLaTeX can print in its default fonts.
_IN_DEFAULT_FONTS = {*map(chr, range(0xC0, 0x180)), *"£¥§°±²³µ–—\u2018\u2019“”€"} - set(
    "ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ"
)
_GREEK = set("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ")


def as_latex(text: str) -> str:
    escaped = "".join(map(_of_character, printable(text)))
    # The end of the row before would take these as its own, and two hyphens would be a dash.
    escaped = re.sub(r"^(?=\s*[\[*])", "{}", escaped)
    return re.sub(r"-(?=-)", "-{}", escaped)


def _of_character(character: str) -> str:
    if character.isascii() or character in _IN_DEFAULT_FONTS:
        return _SIGNS.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    # Only XeTeX and LuaTeX have this primitive. pdfTeX would stop at the character.
    return f"\\ifdefined\\Umathchar {character}\\else [U+{ord(character):04X}]\\fi{{}}"
