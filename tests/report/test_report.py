from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.tables import flat, save, without


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("demo:antmaze", ["goal terminal", "before a reset (7)"]),
        ("demo:maze2d", ["goal switch"]),
        ("demo:hopper", ["true ends (14)"]),
    ],
)
def test_the_figure_marks_what_each_family_has(cli, source, words):
    cli.json("inspect", source, "--plot", "figure.svg")
    assert all(word in Path("figure.svg").read_text() for word in words)


@pytest.mark.parametrize(
    "columns",
    [
        flat(2),
        flat(3, timeouts=[0, 1, 2]),
        flat(4, rewards=np.full(4, np.nan)),
        without(flat(6, [2, 5], None), "rewards"),
    ],
)
def test_a_picture_of_an_odd_file(cli, columns):
    cli.json("inspect", save(columns, "$\\odd$.npz"), "--plot", "figure.png", "--html", "page.html")
    assert Image.open("figure.png").width == 1500


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_one_file_in_which_text_stays_text(cli):
    name = "<script>alert(1)<script>"
    cli.json(
        "inspect", save(flat(6, timeouts=[2], **{name: np.full(6, np.nan)}), "<marquee>.hdf5"), "--html", "page.html"
    )
    page = Page("page.html")
    assert not page.tags & {"script", "marquee"}
    assert all(words in page.text for words in (name, "<marquee>.hdf5", "non_finite", "qlearning_dataset"))
    assert [address[:15] for address in page.addresses] == ["data:image/png;"]


def test_a_report_never_replaces_a_dataset(cli):
    assert "never changed" in cli.refusal("inspect", save(flat(3)), "--html", "data.hdf5")
    assert "a dataset" in cli.refusal("inspect", "demo:hopper", "--html", "data.hdf5")


def test_a_report_replaces_only_a_report(cli):
    Path("train.py").write_text("mine")
    assert "no report" in cli.refusal("inspect", "demo:hopper", "--plot", "new.png", "--html", "train.py")
    assert "same file" in cli.refusal("inspect", "demo:hopper", "--plot", "new.png", "--html", "./new.png")
    assert Path("train.py").read_text() == "mine"
