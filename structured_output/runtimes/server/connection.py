"""Talk to a server through OpenAI's client. No error that leaves here holds the key."""

import os
from collections.abc import AsyncGenerator, Awaitable
from typing import Any

import openai

from ...errors import AnswerError, ServerError, StructuredOutputError, UsageError, summarise
from .address import KEY_VARIABLE, Server, key_of, url_of

#: By the `owned_by` of their models.
_KINDS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}
_OPENAIS_OWNERS = ("openai", "openai-internal", "system")
_CHAT = "/chat/completions"
_CONNECT_SECONDS = 10.0

Body = dict[str, Any]


class Connection:
    """Call `open` first. Bodies and replies are plain data, since the client's types cost time."""

    def __init__(self, server: Server) -> None:
        self._key, self._url = key_of(server), url_of(server)
        self.model = server.model or ""
        #: One of the `SERVERS` that have fields of their own, if it is one.
        self.kind: str | None = None
        self.is_openais = False
        # What the environment holds for OpenAI's own servers must not go to this one.
        ambient = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        names = [line.partition(":")[0].strip() for line in ambient if ":" in line]
        headers: Any = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        headers = {name: omit for name, omit in headers.items() if name.lower() != "authorization"}
        self._client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            default_headers=headers | {"Authorization": f"Bearer {self._key or 'none'}"},
            timeout=openai.Timeout(server.timeout, connect=min(server.timeout, _CONNECT_SECONDS)),
            max_retries=server.max_retries,
            http_client=openai.DefaultAioHttpClient(),
        )

    async def open(self) -> None:
        """Learn what kind of server it is. Given a model's name, it need not list its models."""
        client = self._client.with_options(max_retries=0) if self.model else self._client
        try:
            found: Any = await self._guarded(client.get("/models", cast_to=object))
        except StructuredOutputError:
            if self.model:
                return
            raise
        entries = found.get("data") if isinstance(found, dict) else None
        listed = {str(e.get("id")): e.get("owned_by") for e in entries or () if isinstance(e, dict)}
        if not self.model and len(listed) != 1:
            names = self.redacted(", ".join(listed))[:200] or "none"
            raise UsageError(f"name the model to use; those at {self._url} are: {names}")
        self.model = self.model or next(iter(listed))
        owner = str(listed.get(self.model, next(iter(listed.values()), None)))
        self.kind, self.is_openais = _KINDS.get(owner), owner in _OPENAIS_OWNERS

    async def post(self, body: Body) -> Any:
        body = {"model": self.model, **body}
        reply = await self._guarded(self._client.post(self._url + _CHAT, cast_to=object, body=body))
        if isinstance(reply, dict) and reply.get("error"):  # Gateways send these with a 200.
            raise ServerError(f"the server answered with an error: {self._quoted(reply['error'])}")
        return reply

    async def stream(self, body: Body) -> AsyncGenerator[Any, None]:
        body = {
            "model": self.model,
            **body,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        kind = openai.AsyncStream[object]
        start = self._client.post(
            self._url + _CHAT, cast_to=object, body=body, stream=True, stream_cls=kind
        )
        async with await self._guarded(start) as chunks:
            try:
                async for chunk in chunks:
                    yield chunk
                return
            except Exception as error:
                cause = summarise(self.redacted(str(error)) or type(error).__name__)
        raise AnswerError(f"the server's stream was cut off: {cause}")

    async def close(self) -> None:
        await self._client.close()

    def redacted(self, text: str) -> str:
        return text.replace(self._key, "[the API key]") if self._key else text

    async def _guarded(self, call: Awaitable[Any]) -> Any:
        try:
            return await call
        except Exception as error:
            failure = self._failure(error)
        # Raised here it has no context, which would hold the request's headers.
        raise failure

    def _failure(self, error: Exception) -> StructuredOutputError:
        if isinstance(error, openai.APIStatusError):
            status = error.status_code
            text = f"the server answered {status}: {self._quoted(error.body or error)}"
            if status in (401, 403):
                text += f"; check the key, which is api_key or {KEY_VARIABLE}"
            elif status < 500 and status not in (404, 405, 408, 409, 429):
                return UsageError(text)
            return ServerError(text)
        if isinstance(error, openai.APIConnectionError):
            is_late = isinstance(error, openai.APITimeoutError)
            cause = summarise(self.redacted(str(error.__cause__ or error)))
            return ServerError(
                f"the server at {self._url} did not answer in time"
                if is_late and "connect" not in cause.lower()
                else f"cannot reach the server at {self._url}: {cause}"
            )
        return StructuredOutputError(f"the request failed: {summarise(self.redacted(str(error)))}")

    def _quoted(self, said: Any) -> str:
        """A server's own account of an error."""
        said = said.get("message", said) if isinstance(said, dict) else said
        return summarise(self.redacted(str(said)))
