"""Whether a column's name says that it marks events, or censoring."""

import re

_CENSORING = re.compile(r"cnsr|censor|cens(?![a-z])|alive|living|surviv(ed|or)|(event|disease).?free", re.I)
_EVENTS = re.compile(r"event|death|dead|died", re.I)


def suggests_censoring(name: str) -> bool:
    return bool(_CENSORING.search(name))


def suggests_events(name: str) -> bool:
    return bool(_EVENTS.search(name)) and not suggests_censoring(name)
