from mlstrat_sql import progress as module
from mlstrat_sql.progress import progress


def test_a_quick_run_is_silent(capsys):
    assert list(progress(range(3), "splits")) == [0, 1, 2]
    assert capsys.readouterr() == ("", "")


def test_a_long_run_logs_whole_lines_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(module, "LOGGED", (0, 0))
    assert list(progress(iter("abc"), "splits", total=3)) == ["a", "b", "c"]
    out, err = capsys.readouterr()
    assert out == ""
    assert any("splits" in line and "2/3" in line and "3/3" not in line for line in err.split("\n"))
