"""Jobs in a real notebook kernel."""

import re

import nbclient
import nbformat
import pytest

from tests import samples

STUDY = """
import hsim_dist as hs
from sklearn.datasets import load_iris
study = hs.stability(load_iris().data, replicates=20)
"""
SLOW_BUILD_ON_PROCESSES = """
import time, scipy.cluster.hierarchy as hierarchy
def slow(rows):
    time.sleep(0.2)
    return hierarchy.ward(rows)
options = dict(methods=slow, resample="bootstrap", replicates=6, processes=True, workers=1)
trees = hs.build(load_iris().data, "trees.zarr", **options)
"""
FOREIGN = "study.drop_attrs().assign_attrs(dict.fromkeys('abcdefghijkl', 1))"
MISTAKE = "hs.stability([[1, 2], [3, float('nan')], [5, 6]])"


def are_attributes_unfolded(output):
    return (
        "checked"
        in re.search(r"(<input[^>]*>)<label[^>]*>Attributes:", output["data"]["text/html"])[1]
    )


@pytest.mark.slow
def test_a_notebook_shows_progress_and_answers_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(samples.ROOT))
    sources = (STUDY, "study", FOREIGN, SLOW_BUILD_ON_PROCESSES, MISTAKE)
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    where = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, allow_errors=True, resources=where).execute()
    running, (printed,), (other,), building, (error,) = (cell.outputs for cell in notebook.cells)
    for output in running + building:
        text = output.get("text") or output.data["text/plain"]
        assert text.startswith("Compiling") or ", took " in text or "HsimWarning" in text
    assert any(output.output_type == "display_data" for output in building)
    assert "suggested_k:" in printed.data["text/plain"]
    assert are_attributes_unfolded(printed)
    assert not are_attributes_unfolded(other)
    assert 'missing="drop"' in error.evalue
