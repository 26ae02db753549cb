"""An engine on llama.cpp's own server."""

import shutil

import pytest
from behaviour import TEMPLATE_WITH_TOOLS, Behaviour
from live_servers import Server as Live
from live_servers import running

from structured_output import Engine, Server


class TestLlamaServer(Behaviour):
    enforces_quotes = False

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, request):
        if not (program := shutil.which("llama-server")):
            pytest.skip("llama-server is not on the PATH")
        command = [program, "--model", request.getfixturevalue("model_gguf"), "--threads", "1"]
        command += ["--ctx-size", "2048", "--jinja", "--chat-template", TEMPLATE_WITH_TOOLS]
        with running(Live, command, {}, "--alias") as live, Engine(Server(live.url)) as engine:
            yield engine
