"""The examples, and the code and links of the README and the docs."""

import re
import runpy

import pytest
from install.manual import PAGES, ROOT, apply_diff, blocks_of, run_python
from stand_in import stand_in

PRINTS = {
    "agent.py": "get_temperature({'city': 'Rome'}) gave '21 degrees'\nanswer:",
    "bad_words.py": "free: The capital of France is Paris",
    "budget.py": "cut short in ('/story'",
    "extraction.py": "/name: Grace (0 to 5)",
    "in_pydantic_ai.py": "Person(name='Ada', age=36)",
    "own_client.py": "Person(name='Ada', age=36)",
    "reviews.py": "'id': 'lamp', 'product': ",
    "in_transformers.py": "ended in 1945",
    "mixed_batch.py": "back-reference",
    "one_call.py": "stop {'name': 'Ada",
    "probabilities.py": "Mood.GOOD {'Positive': 0.",
    "reasoning.py": "answer: positive",
    "scheduler.py": '"city":',
    "speculation.py": '"capital": "Paris"',
    "streaming.py": "{'name': 'Paris'}",
    "tool_calls.py": "ToolCall(name='get_weather', arguments={'city': 'Paris'})",
    "web_handler.py": '{"person": {"name": "Alan", "age": 41}}',
}
# That one needs an interpreter of its own: see tests/integrations/in_llama_cpp.
EXAMPLES = sorted({path.name for path in ROOT.glob("examples/*.py")} - {"in_llama_cpp.py"})
WITH_PYTHON = [page for page in PAGES if any(blocks_of(page, "python"))]
DIFFS = [block for page in PAGES for block in blocks_of(page, "diff")]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, capsys, monkeypatch):
    with stand_in('{"name": "Ada", "age": 36}') as server:
        monkeypatch.setenv("SERVER_URL", server.url)
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert PRINTS[name] in capsys.readouterr().out


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_the_python_of_a_page_prints_what_it_says(page):
    variables = {"__name__": "page"}
    for block in blocks_of(page, "python"):
        run_python(block, variables)


@pytest.mark.parametrize("block", DIFFS, ids=lambda block: block.place)
def test_a_diff_of_a_page_applies_to_the_source(block):
    apply_diff(block, ROOT, "--check")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
