import runpy
import sys
from pathlib import Path

import pytest
from scipy.stats import spearmanr


def test_the_example_unrolls_the_curve_and_saves_a_picture(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    picture = tmp_path / "curve.png"
    monkeypatch.setattr(sys, "argv", ["s_curve.py", str(picture)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/s_curve.py"))
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert abs(spearmanr(names["isomap"].embedding_[:, 0], names["position"]).statistic) > 0.999
