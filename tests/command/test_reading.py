"""Files as people save them give the clean file's texts and labels, or name the cause."""

import csv
import gzip
import json

import numpy as np
import pytest

from emknn.command.console import Refusal
from emknn.command.inputs.dataset import Input, read_dataset
from emknn.command.inputs.labels import parse_labels
from emknn.command.tables import grid


def read(path, needs_labels=True, **options):
    return read_dataset(Input(path, **options), needs_labels)


def assert_clean(data, corpus):
    assert data.samples == [text for _, text, _ in corpus.rows]
    labels = [[*data.labels.names, ""][code].lower() for code in data.labels.codes]
    assert labels == [label for _, _, label in corpus.rows]


SAVED_AS = {
    "semicolons": lambda c: c.csv(delimiter=";"),
    "tabs": lambda c: c.csv(delimiter="\t"),
    "pipes": lambda c: c.csv(delimiter="|"),
    "windows": lambda c: c.csv(lineterminator="\r\n"),
    "old mac": lambda c: c.csv(lineterminator="\r"),
    "all quoted": lambda c: c.csv(quoting=csv.QUOTE_ALL),
    "spaced": lambda c: c.csv(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "header case": lambda c: c.csv(header=("ID", " Text ", "LABEL")),
    "unknown names": lambda c: c.csv(header=("", "story", "desk")),
    "label case": lambda c: c.csv().replace(",food\n", ", Food. \n", 1),
    "title": lambda c: "Survey, spring\n\n" + c.csv(delimiter=";"),
    "title in a cell": lambda c: "Survey,,\n" + c.csv(),
    "title over unknown names": lambda c: "Survey\n" + c.csv(header=("n", "story", "desk")),
    "export notes": lambda c: "Title,Survey\nExported,today\n\n" + c.csv(),
    "separator hint": lambda c: "sep=;\n" + c.csv(delimiter=";"),
    "empty rows": lambda c: "\n" + c.csv().replace("\n004", "\n,,\n \n\n004") + ",,\n",
    "short rows": lambda c: c.csv().replace(",\n", "\n"),
    "code fence": lambda c: f"```csv\n{c.csv()}```\n",
    "trailing separator": lambda c: c.csv(lineterminator=",\n"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_layouts(how, corpus, write):
    assert_clean(read(write("in.csv", SAVED_AS[how](corpus))), corpus)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "legacy"])
def test_encodings(encoding, corpus, chinese, write):
    for texts, legacy in (corpus, "cp1252"), (chinese, "gb18030"):
        path = write("in.csv", texts.csv(), legacy if encoding == "legacy" else encoding)
        assert_clean(read(path), texts)


def nearly_all_english(*phrases):
    """Texts in which the phrases come late, and far apart."""
    filler = ["the team won the cup after extra time"] * 500
    return [text for phrase in phrases for text in (*filler, f"she wrote {phrase} on the form")]


def table_of_texts(texts):
    return "text,label\n" + "".join(f"{text},\n" for text in texts)


@pytest.mark.parametrize(
    ("encoding", "phrases"),
    [
        ("cp1252", ["don’t"]),
        ("cp1252", ["I’m", "we’re", "it’s", "don’t", "it’s"]),
        ("cp1252", ["“café”", "£5", "naïve", "São Paulo", "20°C"]),
    ],
)
def test_a_few_western_signs_need_no_option(encoding, phrases, write):
    texts = nearly_all_english(*phrases)
    assert read(write("in.csv", table_of_texts(texts), encoding)).samples == texts


@pytest.mark.parametrize(
    ("encoding", "phrases"),
    [
        ("gbk", ["中国银行", "谢谢"]),
        ("big5", ["中國銀行", "謝謝"]),
        ("cp949", ["감사합니다", "대한민국"]),
    ],
)
def test_a_doubtful_encoding_is_asked_for(encoding, phrases, write):
    texts = nearly_all_english(*phrases)
    path = write("in.csv", table_of_texts(texts), encoding)
    with pytest.raises(Refusal, match=r"cannot tell its encoding.*--encoding"):
        read(path)
    assert read(path, encoding=encoding).samples == texts


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("big5", "今天的比賽非常精彩，球隊終於贏得了冠軍"),
        ("cp932", "今日の試合はとても面白くて、チームが優勝しました"),
        ("cp949", "오늘 경기는 정말 재미있었고 우리 팀이 우승했습니다"),
        ("cp1251", "сегодня наша команда выиграла очень важный матч"),
    ],
)
def test_other_languages_in_their_own_encodings(encoding, text, write):
    assert read(write("in.csv", table_of_texts([text] * 30), encoding)).samples == [text] * 30


def test_english_texts_with_chinese_labels_in_gb18030(write):
    content = "text,label\n" + "the team won the cup,\n" * 500 + "a goal,正面\na loan,负面\n" * 9
    path = write("in.csv", content, "gb18030")
    with pytest.raises(Refusal, match=r"--encoding.* gb18030"):
        read(path)
    assert read(path, encoding="gb18030").labels.classes == ["正面", "负面"]


@pytest.mark.parametrize(
    ("first", "last", "cause"),
    [
        (",,kg\n", "", "row 2 holds only units"),
        ("", "Total,,7.5\n", "row 7 holds the totals"),
        (",,2\n", "Total,,3\n", None),
        ("a text,,n/a\n", "Total,,\n", None),
    ],
)
def test_units_and_totals_beside_texts(first, last, cause, write):
    path = write("in.csv", "text,label,weight\n" + first + "a goal,sport,1.5\n" * 5 + last)
    if cause:
        with pytest.raises(Refusal, match=cause):
            read(path)
    else:
        assert len(read(path).samples) == 7


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf16_whose_bytes_look_like_plain_text(encoding, write):
    content = "text,label\n" + "".join(
        f"中国队在世界杯上夺得第{i}名的好成绩,体育\n" for i in range(40)
    )
    assert (
        read(write("in.csv", content, encoding)).samples[0] == "中国队在世界杯上夺得第0名的好成绩"
    )


def test_utf8_after_a_long_stretch_of_ascii(write, monkeypatch):
    monkeypatch.setattr("emknn.command.tables.read.SAMPLE_BYTES", 100)
    path = write("in.csv", "text,label\n" + "plain,a\n" * 50 + "café,b\n")
    assert read(path).samples[-1] == "café"


def test_other_formats(corpus, write, monkeypatch):
    pandas = pytest.importorskip("pandas")
    monkeypatch.setattr(grid, "BATCH_BYTES", 2000)  # several batches
    records = [{"text": text} | ({"label": name} if name else {}) for _, text, name in corpus.rows]
    frame = pandas.DataFrame(records)
    frame.to_parquet(write("in.parquet", ""))
    with pandas.ExcelWriter(write("in.xlsx", "")) as book:
        pandas.DataFrame({"About this file": ["A survey"]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    write("IN.TSV.GZ", gzip.compress(corpus.csv(delimiter="\t").encode()))
    path = write("in.jsonl", "\n\n".join(map(json.dumps, records)))
    for name in "in.parquet", "in.xlsx", "IN.TSV.GZ", "in.jsonl":
        assert_clean(read(path.with_name(name)), corpus)
    assert read(path.with_name("in.xlsx")).table.row_numbers[0] == 4


def test_parquet_of_many_batches(write):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    labels = arrow.array(["a", None, "b", None] * 5000).dictionary_encode()
    columns = {"x": np.arange(20_000), "y": np.arange(20_000) / 2, "label": labels}
    parquet.write_table(arrow.table(columns), path := write("in.parquet", ""))
    data = read(path)
    assert data.samples[-1].tolist() == [19_999, 9_999.5]
    assert data.labels.codes.tolist() == [0, -1, 1, -1] * 5000


def test_folder(write):
    write("docs/cats/a.txt", "le café du chat est près de la fenêtre", "cp1252")
    write("docs/dogs/deep/b.txt", "a dog", "utf-16")
    write("docs/dogs/photo.png", b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 9)
    write("docs/.git/config", "hidden")
    write("docs/Unlabeled/c.txt", "a cat")
    data = read(write("docs/z.txt", "loose").parent)
    assert data.samples == ["a cat", "le café du chat est près de la fenêtre", "a dog", "loose"]
    assert (data.labels.classes, data.labels.codes.tolist()) == (["cats", "dogs"], [-1, 0, 1, -1])


def test_tsv_with_quotes_that_quote_nothing(write):
    texts = ['"Stop" he said', '"unclosed', 'a 5" nail', "plain"]
    path = write("in.tsv", "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    assert read(path).samples == texts


def test_tsv_with_a_quoted_line_break(write):
    path = write("in.tsv", 'text\tlabel\n"two\nlines"\tx\n"say ""hi"""\ty\n')
    assert read(path).samples == ["two\nlines", 'say "hi"']


def test_a_label_like_a_column_name_is_not_the_header(write):
    path = write("in.csv", "story,kind\nwe met at noon,image\nthe rain came down,text\n")
    assert len(read(path, label_column="kind").samples) == 2


def test_labels_that_look_like_nothing_stay_labels():
    labels = parse_labels(["NA", "None", "007", "7", "7.0", "nan", "-1", "", " ", None])
    assert labels.classes == ["-1", "007", "7", "NA", "nan", "None"]
    assert labels.codes.tolist() == [3, 5, 1, 2, 2, 4, 0, -1, -1, -1]


def test_minus_one_without_blanks_is_asked_about():
    with pytest.raises(Refusal, match="--unlabelled"):
        parse_labels(["-1", "0", "1"])
    assert parse_labels(["-1", "0", "1"], ("-1",)).classes == ["0", "1"]
    assert parse_labels(["-1", "0", "1"], ("",)).classes == ["-1", "0", "1"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.csv", "", "empty"),
        ("in.csv", "text,label\n", "no rows"),
        ("in.csv", 'text,label\n"open,a\nnext,b\n', "line 2 is not valid CSV"),
        ("in.csv", "text,label\nfine,a\none, two,b\n", "row 3 has 3 fields"),
        ("in.csv", "title,body,label\na,b,c\n", "--text-column.*'title', 'body', 'label'"),
        ("in.csv", "text,a,b\nx,1,2\ny,1,2\n", "--label-column.*'text', 'a', 'b'"),
        ("in.csv", "we go home,a\nwe stay here,b\nit is late,a\nno it is not,b\n", "no header"),
        ("in.csv", b"\0\1\2\3\4\5" * 50, "not a text file"),
        ("in.csv.gz", gzip.compress(b"text,label\n" * 99)[:-9], "damaged"),
        ("in.jsonl", '{"text": "a"}\n[1]\n', "line 2"),
        ("in.xlsx", "text,label\n", "not a .xlsx file"),
        ("in.parquet", "text,label\n", "not a .parquet file"),
        ("in.npy", "text,label\n", "not a .npy file"),
    ],
)
def test_bad_files_name_the_cause(name, content, cause, write):
    with pytest.raises(Refusal, match=cause):
        read(write(name, content))


def test_a_stray_cell_far_away_is_refused_before_loading(write):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "stray"
    book.save(path := write("in.xlsx", ""))
    with pytest.raises(MemoryError, match="far outside"):
        read(path)


def test_pickled_arrays_are_not_loaded(write):
    np.save(path := write("in.npy", ""), np.array([{"a": 1}], dtype=object))
    with pytest.raises(Refusal, match="objects"):
        read(path)


@pytest.mark.parametrize(
    "content",
    [
        "id,x,y,name\n1,1.5,1200,a\n2,-2.25,3400.5,b\n",
        "1.5,1200\n-2.25,3400.5\n",
        "x;y\n1,5;1200\n-2,25;3400,5\n",
        "1,5;1200\n-2,25;3400,5\n",
        "x;y\n1,5;1.200\n-2,25;3.400,5\n",
        'x,y\n１.5,"1,200"\n−2.25,"3,400.5"\n',
        "Readings\n\nx,y,Date\n15e-1,1200,45000\n-2.25,3400.5,45001\n",
    ],
)
def test_numbers(content, write):
    data = read(write("in.csv", content), needs_labels=False)
    assert data.samples.tolist() == [[1.5, 1200], [-2.25, 3400.5]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ('1,"1,234"\n2,5\n', "row 2, column 'y'.*'1,234'.*--decimal-comma"),
        ("1,2\n3,\n", "row 3, column 'y': the value is missing"),
        ("1,2\n3,inf\n", "row 3, column 'y'"),
        ("1,$2\n3,$4\n", "row 2, column 'y'.*symbols"),
        ("1,2\n1,3\n2,2\n4,1\n8,8\n", "row 6 holds the totals"),
    ],
)
def test_doubtful_numbers_name_the_cell(rows, cause, write):
    with pytest.raises(Refusal, match=cause):
        read(write("in.csv", "x,y\n" + rows), needs_labels=False)
