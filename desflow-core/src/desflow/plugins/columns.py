"""Finding the columns that a user names in a table's header."""

import re
import unicodedata
from collections.abc import Sequence

from desflow.plugins.errors import suggest


def loosely(name: str) -> str:
    """A column's name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def match_columns(header: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The header, with each wanted column spelled as it was asked for."""
    names, loose = list(header), [loosely(name) for name in header]
    for name in wanted:
        places = [place for place, each in enumerate(header) if each == name] or [
            place
            for place, each in enumerate(loose)
            if each == loosely(name) and names[place] not in wanted
        ]
        if not places:
            hint = suggest(name, (each[:40] for each in header if each))
            raise ValueError(f"there is no column '{name:.80}'; {hint}")
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are called '{name:.80}'; rename all but one")
        names[places[0]] = name
    return names
