"""The protocol's words and the LaTeX for a paper. The tests marked `latex` compile it."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.render.latex.escaping import escape
from splitaudit.render.latex.tables import TableEntry, document, paragraph, table
from splitaudit.render.protocol import methods
from tests import logs
from tests.commands import ROOT, run
from tests.logs import audit
from tests.pages import text_of

LOO, GTS = {"strategy": "leave_one_out"}, {"strategy": "global_time", "quantile": 0.7}
SIGNS = r"\input{x} $&#^^5c_~%<>|[*]"
NAMES = [SIGNS, "[1pt] first", "* star", "two\n\nlines", "\"a\" 'b' `c` --", "Żółć ę λ 中文 😀"]


def shop(users=12):
    """Each user has ten events on ten of eleven items, on days of their own."""
    return logs.table([(u, (u + n) % 11, n + u / 100) for u in range(users) for n in range(10)])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().write_csv("log.csv")


def flat(tex):
    return " ".join(tex.split())


def compiled(tex):
    """The text of the pages. LaTeX must not stop, run over a margin or lack a glyph or a label."""
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(f"{opening}\\raggedright\n{tex}\\end{{document}}\n", "ascii")
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=120)
        assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    complaints = r"Overfull.*|Float too large.*|Missing character.*|.*(?:undefined|multiply).*"
    assert not re.findall(complaints, Path("paper.log").read_text("latin-1"))
    return flat(subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True))


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"users": 3}, "We kept only the users with at least 3 events. That"),
        ({"items": 2}, "We kept only the items with at least 2 events. That"),
        (
            {"users": 2, "items": 2, "drop_consecutive_repeats": True},
            "We kept only the users and items with at least 2 events, repeating this until",
        ),
        (
            {"users": 3, "items": 2, "count": "distinct", "rounds": 1},
            "3 distinct items and the items with at least 2 distinct users, in that order",
        ),
        ({"users": 2}, "unaffected by a step that would have kept only the users with at least 2"),
        ({}, "on 4 items. We tested"),
    ],
)
def test_a_core_step_is_told_by_what_it_did(step, said):
    events = logs.log(ann="tea@1 jam@2 pie@3", bob="jam@1 tea@2 pie@4", cy="tea@2 egg@3")

    assert said in methods(audit(events, preprocess=[{"step": "core", **step}], split=LOO))


def test_the_ledger_of_the_first_release_tells_of_no_limit_of_one():
    tex = flat(splitaudit.Report.load(ROOT / "tests/stored/alerts.json").latex())

    assert "dropped users with under 3 events, repeatedly" in tex


def test_sessions_are_called_sessions():
    steps = [{"step": "core", "users": 2}, {"step": "sample_users", "share": 0.9}]
    sessions = shop().rename({"user_id": "session_id"})
    for split in GTS | {"cold_users": "drop"}, {"strategy": "random"}:
        tex = splitaudit.report(sessions, {"preprocess": steps, "split": split}).latex()
        assert "120 events in 12 sessions" in flat(tex)
        assert "user" not in tex.lower()

    steps = [{"step": "sessionize", "gap": "36h"}, steps[1]]
    told = methods(audit(shop(), preprocess=steps, split=LOO))
    assert "by 12 users on 11 items. We divided each user's events into sessions" in told
    assert "more than 36 hours. We then kept a random sample of 90% of the sessions" in told
    assert "each session's last event" in told


@pytest.mark.parametrize(
    ("config", "word", "said"),
    [
        ({"split": GTS}, "passed", "No test target precedes the end of training."),
        (
            {"split": {"strategy": "random"}},
            "failed",
            "The split fails its audit: the model trains",
        ),
        ({"split": LOO, "data": {"time": "none"}}, "unverified", "split could not be verified"),
        (
            {"split": LOO, "data": {"time": "none"}, "checks": {"no-timestamps": {"waive": "Old"}}},
            "waived",
            "which we accepted: the data has no times",
        ),
        (
            {"split": GTS, "checks": {"future-training": {"off": True}}},
            "partial",
            "could not be verified. We turned off the audit's check future-training.",
        ),
    ],
)
def test_only_a_sound_split_is_told_as_one(config, word, said):
    tex = flat(splitaudit.report(shop(), config).latex())

    assert rf"& {word} \\" in tex
    assert said in tex
    assert ("No test target precedes" in tex) == (word == "passed")


def test_the_page_the_file_and_python_have_the_same_words():
    assert run("report log.csv -c gts --latex paper/t.tex --fail-on never").exit_code == 0

    result = splitaudit.Report.load("splitaudit-report")
    assert Path("paper/t.tex").read_text() == result.latex()
    assert escape(methods(result.audit)) in flat(result.latex())
    assert methods(result.audit) in text_of(result.html())
    assert r"log.csv & 12 & 11 & 120 & 10.0 & 90.91\% & 9.1 \\" in result.latex()


@pytest.mark.parametrize("command", ["report log.csv", "compare log.csv -c loo -c gts"])
def test_the_file_never_replaces_an_input(command):
    result = run(f"{command} --latex log.csv")

    assert (result.exit_code, pl.read_csv("log.csv").height) == (2, 120)
    assert "is an input of this run" in result.output


@pytest.mark.parametrize("path", ["log.csv", "out/alerts.json"])
def test_saving_refuses_an_input_or_another_output(path):
    with pytest.raises(splitaudit.AuditError, match="would be overwritten"):
        splitaudit.report("log.csv").save("out", latex=path)


def test_reports_of_several_data_sets_share_a_table_and_show_no_ids():
    step = {"step": "filter", "column": "user_id", "not_in": [7, 987654]}
    config = {"preprocess": [step], "split": GTS}
    hidden = splitaudit.report(shop(), config)
    hidden.save("runs/Books")
    splitaudit.report(shop(20), config | {"report": {"show_ids": True}}).save("runs/Films")

    run("compare runs --latex t.tex")

    tex = Path("t.tex").read_text()
    assert re.search(r"(?s)Books & 12 & 11 & 120.*Films & 20 & 11 & 200.*The splits", tex)
    assert "Protocol of Films" in tex
    assert "987654" not in tex + hidden.latex()
    assert "is an input" in run("compare runs --latex runs/Books/alerts.json").output


@pytest.fixture(scope="module")
def evaluation():
    """Two close models, one with two seeds, and a weak one. They hit 70, 68 and 10 of 80 users."""
    events = logs.table([(u, (u + 7 * n) % 40, n + u / 100) for u in range(80) for n in range(6)])
    last = events.group_by("user_id", maintain_order=True).last()

    def lists(hits):
        item = pl.col("item_id")
        guess = pl.when(pl.col("user_id") < hits).then(item).otherwise((item + 1) % 40)
        return last.select("user_id", guess, rank=1)

    models = {SIGNS: [lists(69), lists(71)], "close": lists(68), "weak": lists(10)}
    return splitaudit.evaluate(events, {"split": LOO}, predictions=models)


def test_the_marks_follow_the_corrected_tests(evaluation):
    record = evaluation.audit
    metric = record.headline.metric
    kept = {name: record.models[name] for name in (SIGNS, "close", "weak")}
    kept = {
        n: m.model_copy(update={"metrics": {metric: m.metrics[metric]}}) for n, m in kept.items()
    }

    def rows(*names):
        some = record.model_copy(update={"models": {n: kept[n] for n in names}})
        tex = replace(evaluation, record=some).latex()
        return [line for line in tex.splitlines() if re.search(r" & \S*0\.\d{4}", line)]

    assert [record.comparisons[SIGNS][n][metric].clear for n in ("close", "weak")] == [False, True]
    best, close, weak = rows(SIGNS, "close", "weak")
    assert r"\textbf{0.8750}\enspace{\scriptsize\,$\pm$\,0.0177}" in best
    assert "^" not in best + close
    assert r"$^{\dagger}$" in weak
    assert "$^{*}$" in rows(SIGNS, "weak")[0]
    assert "Holm's correction for all pairs" in flat(evaluation.latex())


def test_results_tell_of_the_data_and_of_a_waived_leak():
    events = logs.table([(u, (u + n) % 9, n + u) for u in range(20) for n in range(4)])
    config = {"split": LOO, "checks": {"future-training": {"waive": "As in earlier work"}}}
    lists = {user: [0, 1] for user in range(20)}

    tex = splitaudit.evaluate(events, config, predictions={"mine": lists}).latex()

    assert "we accepted: the model trains on the future" in flat(tex.partition(r"\label")[0])
    assert "Data & 20 & 9 & 80 & 4.0" in tex


def test_frames_are_not_called_files():
    events = logs.table([(u, n, n) for u in range(5) for n in range(4)])
    tex = splitaudit.report(train=events[:15], test=events[15:]).latex()
    assert "The supplied split has 20 events" in flat(tex)


@pytest.mark.latex
def test_results_compile(evaluation):
    text = compiled(evaluation.latex())

    assert re.search(r"0.8750\W+± 0.0177", text)
    assert "over 2 seeds" in text


@given(st.text("".join([*NAMES, *map(chr, range(0x180)), "\u0301\u2028\uff3c\ufe68"])))
def test_any_text_becomes_ascii_without_commands_of_its_own(text):
    maths, accents = r"\$(\\[A-Za-z]+|-)\$", r"""\\[`'^~=u."rHvdc](?=\{)"""
    symbols = r"\\texttt\{\\char34\}|\\[{}$&#_%]|\\[A-Za-z]+\{\}"
    rest = re.sub(f"{maths}|{accents}|{symbols}", "", escape(text))

    assert re.fullmatch(r"[ -~]*", rest)
    assert not set(rest) & set('\\$&#^_~%<>|"')
    assert rest.count("{") == rest.count("}")


def test_the_citation_has_the_version_and_names_no_person():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))

    assert citation["version"] == splitaudit.__version__
    assert citation["authors"] == [{"name": "The splitaudit authors"}]


@pytest.mark.latex
def test_names_stay_text():
    rows = [[name, TableEntry(name[:5], bold=True)] for name in [*NAMES, "x" * 90]]
    alphabets = " ".join(map(chr, [*range(0x500), *range(0x1E00, 0x2200)]))
    parts = [table(SIGNS, " ".join(NAMES), [SIGNS, "[a]\n*b"], [rows])]

    text = compiled(document([*parts, paragraph(SIGNS, alphabets)]))

    for shown in "input{x}", "<>|[*]", "[1pt] first", "* star", "two lines", "[U+4E2D]", "λ":
        assert shown in text


@pytest.mark.latex
def test_a_table_of_any_size_fits_the_page():
    head = ["Model", *(f"NDCG@{k}" for k in range(95, 108))]
    cell = TableEntry("0.1234", bold=True, mark="*", spread="0.0012")
    rows = [[f"model {n}", *[cell] * 13] for n in range(45)]

    text = compiled(document([table("wide", "Wide.", head, [rows[:40], rows[40:]])]))

    assert text.count("0.1234") == 45 * 13


@pytest.mark.latex
def test_reports_and_comparisons_compile():
    events = shop().with_columns(pl.lit(SIGNS).alias(NAMES[5]))
    events.write_csv(file := "a_b%$#{ü.csv")
    steps = [{"step": "filter", "column": NAMES[5], "in": NAMES}]
    configs = {name: {"preprocess": steps, "split": GTS} for name in NAMES[:3]} | {NAMES[3]: "loo"}
    Path("own.yaml").write_text(json.dumps(configs[SIGNS], ensure_ascii=False), "utf-8")
    assert "Wrote one.tex" in run(f"report '{file}' -c own.yaml --latex one.tex").output

    text = compiled(Path("one.tex").read_text() + splitaudit.compare(file, configs).latex())

    assert text.count("Statistics of the data set.") == 2
    assert "Protocol of two lines" in text
