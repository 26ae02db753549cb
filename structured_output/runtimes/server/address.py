"""Where a server is, and how to be let in."""

import os
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from ..._util import checks
from ...errors import UsageError

KEY_VARIABLE = "STRUCTURED_OUTPUT_API_KEY"


@dataclass(frozen=True)
class Server:
    """An OpenAI-compatible server, to give an engine in the place of a model.

    Attributes:
        base_url: Such as `http://127.0.0.1:8000/v1`. With no path, `/v1` is assumed.
        model: By default, the only one that the server lists.
        api_key: By default, the variable `STRUCTURED_OUTPUT_API_KEY`. No other is read.
        timeout: The seconds for which the server may be silent.
        max_retries: For a request that times out, loses its connection, or gets a 429 or a 5xx.
    """

    base_url: str
    _: KW_ONLY
    model: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 600.0
    max_retries: int = 4

    def __post_init__(self) -> None:
        # The messages do not quote the address, which could hold a password.
        try:
            parts = urlsplit(str(self.base_url))
            is_an_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_an_address = False
        if not is_an_address:
            raise UsageError("a server's address looks like http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query:
            raise UsageError(
                f"a server's address takes no user or query; put a key in api_key or {KEY_VARIABLE}"
            )
        for name in ("model", "api_key"):
            if not isinstance(getattr(self, name), str | None):
                raise UsageError(f"{name} is a text, not {type(getattr(self, name)).__name__}")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"timeout must be above 0, not {self.timeout!r}")
        checks.integer("max_retries", self.max_retries, 0)


def url_of(server: Server) -> str:
    url = str(server.base_url).strip().rstrip("/").removesuffix("/chat/completions")
    return url if urlsplit(url).path else f"{url}/v1"


def key_of(server: Server) -> str:
    """Empty if there is none."""
    key = (server.api_key or os.environ.get(KEY_VARIABLE, "")).strip()
    # The HTTP library would quote such a key in its own error.
    if not (key.isascii() and key.isprintable()):
        raise UsageError("the API key has a character that cannot be sent; check how it was copied")
    return key
