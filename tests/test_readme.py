import re
from pathlib import Path
from textwrap import dedent


def test_the_example_runs(capsys):
    text = (Path(__file__).parents[1] / "README.rst").read_text(encoding="utf-8")
    exec(dedent(re.search(r"code:: python\n(.*?)\n\S", text, re.DOTALL)[1]), {})
    assert "algebra" in capsys.readouterr().out
