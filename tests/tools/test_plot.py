import sys
from pathlib import Path

import imageio.v3 as imageio
import matplotlib.pyplot as plt
import numpy as np
import pandas
import pytest

from pgagents import Reinforce, plot_learning_curve
from pgagents.callbacks import CSVLogger


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_line_is_a_trailing_mean():
    ax = plot_learning_curve([1, 3, 5, 11], "deep/curve.png", window=2)
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [2, 2], [3, 4], [4, 8]]
    assert ax.get_xlabel() == "Episodes"
    assert imageio.imread("deep/curve.png").std() > 0


def test_every_form_of_a_run_draws_the_same_line():
    agent = Reinforce("MlpPolicy", "CartPole-v1").learn(5, callback=CSVLogger("log.csv"))
    forms = [agent, agent.history, pandas.DataFrame(agent.history), "log.csv", Path("log.csv")]
    ax = plot_learning_curve(dict(enumerate(forms)), "curve.svg", window=1)
    expected = [[episode.timesteps, episode.reward] for episode in agent.history]
    assert [line.get_xydata().tolist() for line in ax.lines[:5]] == [expected] * 5
    assert legend(ax) == ["0", "1", "2", "3", "4", "solved: 475"]


def test_seeds_make_a_band_in_which_a_short_run_keeps_its_last_value():
    ax = plot_learning_curve([[0, 0], [2, 2, 2], [10, 10, 10]], "curve.png", window=1)
    assert set(ax.lines[0].get_ydata()) == {2}
    assert ax.lines[0].get_xdata()[-1] == 3
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 6}


def test_labels_are_drawn_as_typed():
    ax = plot_learning_curve({"_a": [1, 2], r"$\oops$": np.ones(2)}, "c.png", threshold=3)
    assert legend(ax) == ["_a", r"\$\oops\$", "solved: 3"]


def test_only_a_figure_without_a_path_is_pyplots(cartpole_agent):
    plt.close("all")
    plot_learning_curve(cartpole_agent, "curve.png")
    assert not plt.get_fignums()
    ax = plot_learning_curve(cartpole_agent, threshold=None, x="seconds")
    assert plot_learning_curve([1, 2], ax=ax) is ax is plt.gca()
    assert len(ax.lines) == 2
    plt.close("all")


@pytest.mark.parametrize(
    ("runs", "options", "cause"),
    [
        ([], {}, "no finished episode"),
        ({}, {}, "empty"),
        (3, {}, "must be an agent"),
        ([1, 2], {"x": "timesteps"}, "needs a timesteps column"),
        ([1, 2], {"x": "episode"}, "Did you mean 'episodes'"),
        ([1, 2], {"window": 0}, "window"),
        ([1, 2], {"path": "run.csv"}, r"End it in \.png"),
    ],
)
def test_refusals(runs, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        plot_learning_curve(runs, **{"path": "curve.png"} | options)
    assert not list(Path().iterdir())


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plot_learning_curve([1, 2], "curve.png")
