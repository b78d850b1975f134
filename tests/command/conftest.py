import csv
import io
import random
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner

from emknn.command.cli import cli

TOPICS = {
    "food": "bread soup café cheese onion butter oven recipe salad pepper",
    "money": "bank loan stock bond rate tax profit market credit budget",
    "sport": "goal team match coach league score race ball player stadium",
}
CHINESE_TOPICS = {
    "体育": "足球 比赛 冠军 球队 教练 联赛 进球 决赛",
    "美食": "饺子 火锅 厨房 味道 餐厅 米饭 蔬菜 烤鸭",
    "财经": "银行 股票 利率 基金 市场 贷款 投资 利润",
}


@dataclass
class Corpus:
    """Rows of id, text and label, with three labels a class, and every row's true class."""

    rows: list
    truth: list

    def csv(self, header=("id", "text", "label"), **dialect):
        text = io.StringIO()
        csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *self.rows])
        return text.getvalue()


def make_corpus(topics, space, n_rows=60):
    rng = random.Random(0)
    truth = [list(topics)[row % 3] for row in range(n_rows)]
    texts = [space.join(rng.choices(topics[label].split(), k=8)) for label in truth]
    labels = [label if row < 9 else "" for row, label in enumerate(truth)]
    return Corpus([[f"{row:03}", texts[row], labels[row]] for row in range(n_rows)], truth)


@pytest.fixture
def corpus():
    return make_corpus(TOPICS, " ")


@pytest.fixture
def chinese():
    return make_corpus(CHINESE_TOPICS, "")


@pytest.fixture
def blobs():
    """120 points: 80 about (0, 1000) and 40 about (10, 3000), with deviations 1 and 100."""
    points = np.random.default_rng(0).normal((0, 1000), (1, 100), (120, 2))
    points[80:] += 10, 2000
    return points


@pytest.fixture
def write(tmp_path, monkeypatch):
    """write(name, text) makes a file in a new working folder."""
    monkeypatch.chdir(tmp_path)

    def make(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return make


@pytest.fixture
def run(write):
    """run("classify in.csv") runs the command in this process and checks its exit code."""

    def invoke(line, code=0):
        result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        result.rows = list(csv.DictReader(io.StringIO(result.stdout)))
        return result

    return invoke
