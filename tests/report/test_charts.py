import re

import matplotlib as mpl
from lxml import etree

from foregraph.report.charts import drawing, identity_line, in_percent, intervals, log_scale, svg


def texts(chart):
    return [node.text for node in etree.fromstring(svg(chart)).iterfind(".//{*}text")]


def test_a_users_text_stays_text():
    names = ["</svg><script>alert(1)</script>", r"from $5 to $\frac", "薬 & β"]
    with drawing() as (chart, axes):
        intervals(axes, names, [1, 2, 3], [0, 1, 2], [2, 3, 4])
    assert set(names) <= set(texts(chart))


def test_a_logarithmic_axis_has_plain_numbers():
    with drawing() as (chart, axes):
        axes.plot([0.01, 2000], [1, 30])
        log_scale(axes, "xy")
    assert {"0.01", "1,000", "5", "20"} <= set(texts(chart))
    assert all(re.fullmatch(r"[\d.,]+", text) for text in texts(chart))


def test_shares_are_labelled_as_round_percentages():
    with drawing() as (chart, axes):
        axes.plot([0.001, 0.1], [0.35, 0.72])
        log_scale(axes, "x")
        in_percent(axes.xaxis, axes.yaxis)
    assert all(f">{label}<" in svg(chart) for label in ("0.1%", "0.2%", "10%", "40%", "70%"))


def test_a_chart_is_the_same_each_time_and_leaves_the_hosts_settings():
    def draw():
        with drawing("x", "y") as (chart, axes):
            axes.scatter([1, 2], [2, 5])
            identity_line(axes)
        return svg(chart)

    before = dict(mpl.rcParams.copy())
    assert draw() == draw()
    assert dict(mpl.rcParams.copy()) == before
