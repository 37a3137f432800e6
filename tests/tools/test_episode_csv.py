from pathlib import Path

import pytest

from pgagents.callbacks import CSVLogger
from pgagents.tools.curves import read_curve

HEADER = "episode,reward,length,timesteps,seconds\n"
FIRST, SECOND = "1,-1234.5,1000,1000,0.25\n", "2,20.125,250,1250,1.5\n"
PLAIN = HEADER + FIRST + SECOND
GERMAN = PLAIN.replace(",", ";").replace(".", ",")


def read(text):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_curve("log.csv")


def test_it_reads_what_the_logger_writes(cartpole_agent):
    cartpole_agent.learn(3, callback=CSVLogger("log.csv"))
    curve = read_curve(Path("log.csv"))
    assert curve["episodes"].tolist() == [13, 14, 15]
    for name in ("reward", "timesteps", "seconds"):
        assert curve[name].tolist() == [getattr(e, name) for e in cartpole_agent.history[12:]]


FORMS = {
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "decimal commas": GERMAN,
    "dots for thousands": GERMAN.replace("1234", "1.234").replace("1000", "1.000"),
    "spaces for thousands": GERMAN.replace("1234", "1\u00a0234").replace("1250", "1\u202f250"),
    "commas for thousands": PLAIN.replace("-1234.5", '"-1,234.50"').replace("1250", '"1,250"'),
    "quoted decimal commas": HEADER + '1,"-1234,5",1000,1000,"0,25"\n2,"20,125",250,1250,"1,5"',
    "tabs": PLAIN.replace(",", "\t"),
    "exponent": PLAIN.replace("-1234.5", "−1.2345E+03"),
    "title and blanks": "sep=,\nMy run,,,,\n\n" + HEADER + FIRST + ",,,,\n" + SECOND + "\n\n",
    "totals": PLAIN + "Average,-607.2,625,,\n",
    "sorted": HEADER + SECOND + FIRST,
    "edited columns": " Timesteps ,Note,REWARD,seconds\n1000,é,-1234.5,\n1250,,20.125,\n",
    "monitor.csv": '#{"t_start": 1.5, "env_id": "X"}\nr,l,t\n-1234.5,1000,0.25\n20.125,250,1.5\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_that_spreadsheets_save(form):
    curve = read(FORMS[form])
    assert curve["reward"].tolist() == [-1234.5, 20.125]
    assert curve["timesteps"].tolist() == [1000, 1250]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line is a header"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (HEADER, "no episodes yet"),
        (PLAIN.replace("20.125", "NaN"), "line 3: reward is 'NaN'"),
        (PLAIN.replace("-1234.5", "(1234.5)"), r"line 2: reward is '\(1234.5\)'"),
        (PLAIN.replace("20.125", ""), "line 3: reward is ''"),
        (PLAIN.replace("\n2,", "\n#REF!,"), "line 3: episode is '#REF!'"),
        (GERMAN.replace("20,125", "x"), "line 3: reward is 'x'"),
        (PLAIN.replace("20.125", "20,125"), "line 3: it has 6 cells"),
        (PLAIN + "3,17", "line 4: length is ''"),
        ("episode;reward\n1;2\n2;1.234\n", "line 3: .* either decimals or thousands"),
        ("reward,Reward\n1,2\n", "2 columns named reward"),
        (PLAIN + "3,1,5,5,0.1\n", "more than one run"),
    ],
)
def test_what_it_cannot_be_sure_of_is_refused_with_the_place(text, cause):
    with pytest.raises(ValueError, match=rf"log\.csv: .*{cause}"):
        read(text)


def test_the_rows_that_a_resumed_run_went_back_on_are_left_out():
    with pytest.warns(UserWarning, match="3 replaced rows"):
        columns = read("episode,reward\n1,10\n2,20\n3,30\n4,40\n2,21\n3,31\n")
    assert columns["reward"].tolist() == [10, 21, 31]
    with pytest.raises(ValueError, match="has been sorted"):
        read("episode,reward\n3,30\n2,21\n2,20\n1,10\n")


def test_a_run_resumed_from_an_older_save_uses_its_later_rows():
    with pytest.warns(UserWarning, match="1 replaced rows"):
        assert read(PLAIN + "2,7,100,1100,1\n")["reward"].tolist() == [-1234.5, 7]
