"""Find fonts for the characters that matplotlib's own font lacks, such as Chinese labels."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.text import Text

DEFAULT = "DejaVu Sans"


def add_fallbacks(texts: Iterable[Text]) -> str:
    """Give each text the installed fonts that it needs. Return the characters that none has."""
    missing = set()
    for text in texts:
        fonts = {each: _font_with(each) for each in text.get_text() if each.isprintable()}
        missing |= {character for character, font in fonts.items() if font is None}
        if others := sorted({font for font in fonts.values() if font and font != DEFAULT}):
            text.set_fontfamily([DEFAULT, *others, "sans-serif"])
    return "".join(sorted(missing))


@cache
def _font_with(character: str) -> str | None:
    if ord(character) in _characters(font_manager.findfont(DEFAULT)):
        return DEFAULT
    for path in _installed():
        if ord(character) in _characters(path):
            font_manager.fontManager.addfont(path)  # its own list may be older than the font
            return font_manager.get_font(path).family_name
    return None


@cache
def _installed() -> list[str]:
    return sorted(font_manager.findSystemFonts())


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # a bitmap font, such as one of coloured emoji
        return frozenset()
    is_placeholder = "LastResort" in font.family_name.replace(" ", "")
    return frozenset(() if is_placeholder else font.get_charmap())
