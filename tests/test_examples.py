import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
PRINTS = {
    "bad_words.py": "free: The capital of France is Paris",
    "budget.py": "budget_forced=True {'story'",
    "reasoning.py": "answer: positive",
    "speculation.py": '"capital": "Paris"',
    "tool_calls.py": "ToolCall(name='get_weather', arguments={'city': 'Paris'})",
    "in_transformers.py": "ended in 1945",
    "mixed_batch.py": "back-reference",
    "one_call.py": "stop {'name': 'Ada",
    "scheduler.py": '"city":',
}


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"in_llama_cpp.py"})
)
def test_an_example_runs(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert PRINTS[name] in capsys.readouterr().out


def test_the_readmes_python_runs(capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (EXAMPLES.parent / "README.md").read_text())
    exec(code, {"__name__": "readme"})
    assert f"# {capsys.readouterr().out}" in code
