"""The standard values of `format`, as regular languages.

Where validators disagree about a format, the language is the part that they all accept.
"""

from functools import cache

from ...language.regex.lowering import regex_language
from ..logic.shapes import String

HEX = "[0-9A-Fa-f]"

_LEAP = "(?:0[48]|[2468][048]|[13579][26])"
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_DAY_UP_TO_28 = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
_DAY = f"(?:{_DAY_UP_TO_28}|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_LEAP}|{_LEAP}00)-02-29)"
CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{CLOCK}:[0-5]\d(?:\.\d{{1,12}})?(?:[Zz]|[+-]{CLOCK})"


def _units(letters: str) -> str:
    """Counts of these units, in order, at least one of them."""
    optional = [rf"(?:\d{{1,12}}{letter})?" for letter in letters]
    firsts = (rf"\d{{1,12}}{u}{''.join(optional[i + 1 :])}" for i, u in enumerate(letters))
    return f"(?:{'|'.join(firsts)})"


_DURATION = f"P(?:{_units('YMD')}(?:T{_units('HMS')})?|T{_units('HMS')}|{_units('W')})"

OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{OCTET}(?:\.{OCTET}){{3}}"
_GROUP = f"{HEX}{{1,4}}"


def _ipv6() -> str:
    def groups(most: int) -> str:
        return f"(?:{_GROUP}(?::{_GROUP}){{0,{most - 1}}})?" if most else ""

    last_two = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
    forms = [f"{groups(5 - n)}::(?:{_GROUP}:){{{n}}}" for n in range(6)] + [f"(?:{_GROUP}:){{6}}"]
    return f"(?:(?:{'|'.join(forms)}){last_two}|{groups(6)}::{_GROUP}|{groups(7)}::)"


_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@{_WORD}(?:\.{_WORD})+"
_INTERNATIONAL = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"


def _uri(extra_letters: str, relative: bool) -> str:
    def unit(others: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={extra_letters}{others}-]|%{HEX}{HEX})"

    authority = rf"//(?:{unit(':')}*@)?(?:\[{_ipv6()}\]|{unit('')}*)(?::\d*)?"
    path, scheme = f"(?:/{unit(':@/')}*)?", "[A-Za-z][A-Za-z0-9+.-]*:"
    rooted = f"(?:{authority}{path}|/(?:{unit(':@')}+{path})?)?"
    start = f"{scheme}(?:{rooted}|{unit(':@')}+{path})"
    if relative:
        start = f"(?:{start}|{rooted}|{unit('@')}+{path})"
    return rf"{start}(?:\?{unit(':@/?')}*)?(?:#{unit(':@/?')}*)?"


def _regex(depth: int) -> str:
    """A subset of regular expressions that is itself regular: groups nest `depth` deep."""
    escape = r"\\[dDwWsSnrt^$\\.*+?()\[\]{}|/-]"
    ranges = "a-z|A-Z|0-9|1-9|a-f|A-F"
    character_class = rf"\[\^?-?(?:[^\]\[\\^-]|{escape}|{ranges})+-?\]"
    group = rf"|\((?:\?:)?{_regex(depth - 1)}\)" if depth else ""
    counts = r"\{(?:\d{1,3},?|[01],[1-9]\d{0,2}|\d,[1-9]\d{1,2})\}"
    atom = rf"(?:[^^$\\*+?()\[\]{{}}|]|{escape}|{character_class}{group})"
    return rf"(?:[|^$]|\\b|{atom}(?:(?:[*+?]|{counts})\??)?)*"


_POINTER = "(?:/(?:[^~/]|~[01])*)*"
_VARIABLE = r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*(?::[1-9]\d{0,2}|\*)?"
_LITERAL = rf"[!#$&(-;=?-\[\]_a-z~{_INTERNATIONAL}]|%{HEX}{HEX}"

FORMATS = {
    "date": DATE,
    "time": _TIME,
    "date-time": f"{DATE}[Tt]{_TIME}",
    "duration": _DURATION,
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": _HOSTNAME,
    "idn-hostname": f"(?!.*--){_HOSTNAME}",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uuid": f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}",
    "uri": _uri("", relative=False),
    "uri-reference": _uri("", relative=True),
    "iri": _uri(_INTERNATIONAL, relative=False),
    "iri-reference": _uri(_INTERNATIONAL, relative=True),
    "uri-template": rf"(?:{_LITERAL}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d?)(?:#|{_POINTER})",
    "regex": _regex(2),
}
# For negating a format. Validators may accept more than `FORMATS` does, so a string counts as not
# having a format only if it is outside this wider pattern too.
_WIDE = {
    "date-time": r"(?s)\d{4}-\d\d-\d\d[Tt ].*",
    "time": r"(?s)\d\d:\d\d:\d\d.*",
    "duration": "[+-]?P[0-9.,YMWDTHS+-]*",
    "email idn-email": "(?s).*@.*",
    "hostname": "[A-Za-z0-9_.-]+",
    "idn-hostname": r"[^\x00-\x2c/:-@]+",
    "uri iri": r"[A-Za-z][A-Za-z0-9+.-]*:[^ ]*",
    "uri-reference iri-reference": "[^ ]*",
    "relative-json-pointer": r"(?s)\d.*",
    "uri-template regex": "(?s).*",
}


#: The formats on which validators differ, each with all that any of them may accept.
DISPUTED = {name: pattern for names, pattern in _WIDE.items() for name in names.split()}


def format_shape(name: str | None, is_lenient: bool = False) -> String:
    """The strings of a format. An unknown format is only an annotation, and allows any string."""
    return _shape(name, is_lenient and name in DISPUTED) if name in FORMATS else String()


@cache
def _shape(name: str, is_wide: bool) -> String:
    if is_wide:
        return String(regex_language(DISPUTED[name]))
    return String(regex_language(FORMATS[name]), 0, 253 if name.endswith("hostname") else None)
