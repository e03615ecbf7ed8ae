"""The example notebook, in a real kernel."""

import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def test_the_notebook_shows_its_charts_and_finds_the_effect(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "star.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    _, model, *charts, report = (output.data for output in outputs if "data" in output)
    assert "out of sample" in model["text/html"]
    assert ["image/svg+xml" in chart for chart in charts] == [True] * 4
    assert report["text/html"].startswith("<iframe")
    lower, upper = re.search(r"from \+([\d.]+) to \+([\d.]+)", report["text/plain"]).groups()
    assert float(lower) < 8 < float(upper)
    assert "raised points" in (tmp_path / "star.html").read_text("utf-8")
