"""URLs, email addresses and IP addresses, as Pydantic validates them."""

import re

from ..texts.digits import integers
from ..texts.formats import FORMATS, HEX, OCTET
from .basics import Core, Rule, counts, matching, regex_of

_IP = {4: FORMATS["ipv4"], 6: FORMATS["ipv6"]}
_BITS = {4: 32, 6: 128}
_GROUP = f"{HEX}{{1,4}}"
_ESCAPE = f"%{HEX}{HEX}"
# With two hyphens in a row, a label could be taken for Punycode.
_LABEL = "[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*"
# A host whose last label is a number is read as an IPv4 address.
_HOST = rf"(?:(?:{_LABEL}\.)*[A-Za-z](?:-?{_LABEL})?|{_IP[4]}|\[{_IP[6]}\])"
_PORT = f"(?::{regex_of(integers(0, 65535))})?"
_USER = rf"(?:[\w.~!$&()*+-]|{_ESCAPE})+"
_IN_A_PATH = rf"(?:[\w.~!$&()*+,;=:@-]|{_ESCAPE})"
_REST = rf"(?:\?(?:{_IN_A_PATH}|[/?])*)?(?:#(?:{_IN_A_PATH}|[/?])*)?"
_PATH = f"(?:/(?:{_IN_A_PATH}|')+)*/?"
#: Schemes that have rules of their own in the URL Standard.
_SPECIAL = ("http", "https", "ws", "wss", "ftp", "file")
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_NAME = "[A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f]+"
_LONGEST_EMAIL = 254


def url_rule(core: Core, config: Core) -> Rule:
    # In strict mode, Pydantic rejects a URL that has a user name or a password.
    user = "" if core.get("strict", config.get("strict")) else f"(?:{_USER}(?::{_USER})?@)?"
    hosts = user + _HOST + _PORT
    hosts += f"(?:,{hosts})*" if core["type"] == "multi-host-url" else ""
    allowed = core.get("allowed_schemes")
    other = rf"(?!(?:{'|'.join(_SPECIAL)}):)[a-z][a-z0-9+.-]*"
    with_host = [re.escape(each) for each in allowed or _SPECIAL if each != "file"]
    without = [each for each in with_host if each not in _SPECIAL] if allowed else [other]
    schemes = "|".join(dict.fromkeys(with_host + without))
    forms = [f"(?:{schemes})://{hosts}{_PATH}"] if schemes else []
    # A default host or port cannot be put into a URL that has no place for one.
    needs_a_host = any(core.get(key) for key in ("host_required", "default_host", "default_port"))
    if core["type"] == "url" and not needs_a_host:
        forms += [f"file:///(?:{_IN_A_PATH}+{_PATH})?"] * (not allowed or "file" in allowed)
        forms += [f"(?:{'|'.join(without)}):{_IN_A_PATH}+{_PATH}"] * bool(without)
    return matching(f"(?:{'|'.join(forms) or '[]'}){_REST}", **counts(core, "Length"))


def room_for_defaults(core: Core) -> int:
    """How many characters Pydantic may add to a URL."""
    defaults = (core.get(f"default_{part}") for part in ("host", "port", "path"))
    return 1 + sum(len(str(default)) + 1 for default in defaults if default is not None)


def email_rule(core: Core, has_name: bool) -> Rule:
    from email_validator import SPECIAL_USE_DOMAIN_NAMES

    reserved = "|".join(map(re.escape, SPECIAL_USE_DOMAIN_NAMES))
    label = "[A-Za-z0-9](?:-?[A-Za-z0-9]){0,31}"
    address = rf"{_ATOM}(?:\.{_ATOM})*@(?:{label}\.)+[A-Za-z]{{2,24}}"
    most = min(core.get("max_length") or _LONGEST_EMAIL, _LONGEST_EMAIL)
    pattern = f"{address}|{_NAME}(?:[ '-]{_NAME})* <{address}>" if has_name else address
    lengths = counts({**core, "max_length": most}, "Length")
    return matching(pattern, **lengths, **{"not": {"pattern": f"(?i)[.@](?:{reserved})>?$"}})


def ip_rule(kind: str, versions: tuple[int, ...]) -> Rule:
    """`kind` is `address`, `interface` or `network`."""
    forms = []
    for version in versions:
        bits = _BITS[version]
        prefix = f"(?:/{regex_of(integers(0, bits))})?" if kind == "interface" else ""
        forms.append(_IP[version] + prefix)
        if kind == "network":
            network = _ipv4_network if version == 4 else _ipv6_network
            forms += [f"{network(length)}/{length}" for length in range(bits + 1)]
    return matching("|".join(forms))


def _ipv4_network(length: int) -> str:
    """The addresses whose bits after the first `length` are zero."""

    def octet(bits: int) -> str:
        step = 1 << (8 - max(min(bits, 8), 0))
        return OCTET if step == 1 else f"(?:{'|'.join(map(str, range(0, 256, step)))})"

    return r"\.".join(octet(length - 8 * index) for index in range(4))


def _ipv6_network(length: int) -> str:
    if length == _BITS[6]:
        return _IP[6]
    whole, bits = divmod(length, 16)
    forms = [f"(?:{_GROUP}(?::{_GROUP}){{0,{whole - 1}}})?::" if whole else "::"]
    if bits:
        digits, rest = divmod(bits, 4)
        letters = "".join(f"{value:x}" for value in range(0, 16, 16 >> rest))
        last = f"{HEX}{{0,{digits}}}[{letters}]0{{{3 - digits}}}"
        forms.append(f"(?:{_GROUP}:){{{whole}}}{last}{'::' * (whole < 7)}")
    return f"(?:{'|'.join(forms)})"
