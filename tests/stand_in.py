"""An OpenAI-compatible server on loopback, whose replies and faults a test dictates."""

import json
import math
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Status(NamedTuple):
    code: int
    message: str = "no"


class Stall(NamedTuple):
    seconds: float


class Cut(NamedTuple):
    """A stream that has this text and no finish reason. Unless `is_tidy`, its connection breaks."""

    text: str
    is_tidy: bool = False


def call(name, arguments):
    return {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}


def scored(tokens):
    """A token is a text, or the probabilities of several, of which the first was written."""
    steps = [token if isinstance(token, dict) else {token: 1.0} for token in tokens]
    listed = [[{"token": t, "logprob": math.log(p)} for t, p in step.items()] for step in steps]
    content = [own[0] | {"top_logprobs": own} for own in listed]
    return {"content": "".join(own[0]["token"] for own in listed), "logprobs": {"content": content}}


class StandIn(ThreadingHTTPServer):
    """`answer` takes a body, and gives a text, a fault, or the fields of a message."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, answer, owner, models, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer, self.owner, self.models = answer, owner, models
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.headers = [], []

    def handle_error(self, *_):
        """A client may hang up."""


@contextmanager
def stand_in(*answers, owner="someone", models=("model",), port=0):
    """With one function, or with answers in turn, of which the last repeats."""
    left = list(answers)

    def in_turn(_):
        return left.pop(0) if len(left) > 1 else left[0]

    with StandIn(left[0] if callable(left[0]) else in_turn, owner, models, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(
            200, {"data": [{"id": m, "owned_by": self.server.owner} for m in self.server.models]}
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append({name.lower(): v for name, v in self.headers.items()})
        match answer := self.server.answer(body):
            case Status(code, message):
                self._send(code, {"error": {"message": message}})
            case Stall(seconds):
                time.sleep(seconds)
            case Cut(text, is_tidy):
                self._stream([{"delta": {"content": text}}], is_tidy)
            case bytes():
                self._send(200, answer)
            case _:
                message = {"content": answer} if isinstance(answer, str) else dict(answer)
                own = {
                    k: message.pop(k)
                    for k in ("finish_reason", "stop_reason", "logprobs")
                    if k in message
                }
                choice, usage = (
                    {"finish_reason": "stop"} | own,
                    {"prompt_tokens": 10, "completion_tokens": 3},
                )
                if body.get("stream"):
                    self._stream([*({"delta": d} for d in _deltas(message)), choice], True, usage)
                else:
                    choice |= {"index": 0, "message": {"role": "assistant", **message}}
                    about = {"id": "a", "object": "chat.completion", "created": 1, "model": "model"}
                    self._send(
                        200, about | {"choices": [choice], "usage": usage | {"total_tokens": 13}}
                    )

    def _send(self, code, data):
        content = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(content)

    def _stream(self, choices, is_tidy, usage=None):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if not is_tidy:
            self.send_header("Content-Length", "100000")
        self.end_headers()
        chunks = [{"choices": [choice]} for choice in choices] + [{"choices": [], "usage": usage}]
        for chunk in chunks:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(0.008)
        self.wfile.write(b"data: [DONE]\n\n" * is_tidy)


def _deltas(message):
    for name in ("reasoning_content", "content"):
        text = message.get(name) or ""
        yield from ({name: text[at : at + 5]} for at in range(0, len(text), 5))
    for index, given in enumerate(message.get("tool_calls", ())):
        name, text = given["function"].values()
        pieces = [
            {"name": name},
            *({"arguments": text[at : at + 5]} for at in range(0, len(text), 5)),
        ]
        yield from ({"tool_calls": [{"index": index, "function": piece}]} for piece in pieces)
