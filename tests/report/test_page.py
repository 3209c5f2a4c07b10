import base64
import re
from html.parser import HTMLParser

import numpy as np

from jaxsum.report.page import write_page


class Page(HTMLParser):
    def __init__(self, folder, **changes):
        super().__init__()
        values = {
            "title": "holiday.mp4",
            "duration": 100.0,
            "query": ["car"],
            "segments": [
                {"start": 10.0, "end": 15.0, "reason": "query"},
                {"start": 70.0, "end": 80.0, "reason": "context"},
            ],
            "shots": np.array([0, 10, 15, 70, 80, 100]),
            "times": np.array([0.0, 25, 50]),
            "curves": {"car": np.array([0, 1, 0.5])},
            "thumbnails": [b"one", b"two"],
            "notes": [],
        }
        self.path, self.tags, self.text = folder / "page.html", [], ""
        write_page(self.path, **values | changes)
        self.feed(self.path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


def test_shows_the_segments_and_curves(tmp_path):
    page = Page(tmp_path)
    for words in ["0:15.0 from 1:40.0 (15%)", "5 shots", "1. Query", "2. Context", "1:10.0–1:20.0"]:
        assert words in page.text
    assert [base64.b64decode(src.split(",")[1]) for src in page.all("img", "src")] == [
        b"one",
        b"two",
    ]
    assert page.all("rect", "x") == ["10.0%", "70.0%"]
    assert page.all("path", "d")[-1] == "M0 100V100H250V0H500V50H1000V100"
    assert page.all("a", "href") == [f"#{name}" for name in page.all("li", "id")]


def test_text_stays_text_and_nothing_is_fetched(tmp_path):
    text = '"><script>alert(1)</script> {{ 7 * 7 }} é & 猫'
    page = Page(tmp_path, title=text, query=[text], notes=[text], curves={text: np.zeros(3)})
    assert page.text.count(text) == 5
    assert "script" not in dict(page.tags)
    links = [value for _, tag in page.tags for key, value in tag.items() if key in ("src", "href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not re.search(r"url\(|@import", page.text)


def test_a_long_video_keeps_a_brief_peak_in_a_small_page(tmp_path):
    times = np.arange(10_800) / 2
    page = Page(tmp_path, duration=5400.0, times=times, curves={"car": times == 2701})
    assert "V0H501" in page.all("path", "d")[-1]
    assert page.path.stat().st_size < 20_000


def test_no_query_and_no_curves(tmp_path):
    segments = [{"start": 0.0, "end": 0.04, "reason": "context"}]
    values = {"segments": segments, "thumbnails": [b""], "shots": np.zeros(1), "duration": 0.04}
    page = Page(tmp_path, query=[], curves={}, title="\udcff.mp4", **values)
    assert "Query" not in page.text
    assert "1 segment, chosen from 1 shot." in page.text
