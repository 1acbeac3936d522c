import shutil
from pathlib import Path

import pytest

from grammarc.inference import answering
from grammarc_runtime.search.prompt_file import PromptLine
from grammarc_runtime.search.result_file import open_results
from support.commands import MANY, write_prompts, written_results


def test_an_interrupted_run_resumes(generate, monkeypatch):
    write_prompts("a", "b", "a", "c")
    searches, search = [], answering.start_search

    def third_is_interrupted(*arguments):
        searches.append(len(written_results()))
        if len(searches) == 3:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(answering, "start_search", third_is_interrupted)
    assert generate(*MANY, "--parallel", "1").exit_code == 130
    assert "2 of 4 already done" in generate(*MANY).stderr
    assert searches == [0, 1, 2, 2, 2]
    assert [record["line"] for record in written_results()] == [1, 2, 3, 4]


@pytest.mark.parametrize("lost", [1, 2, 40, "all but 3"])
def test_a_run_killed_in_the_middle_of_a_line_resumes(generate, lost):
    write_prompts("a", "b")
    generate(*MANY)
    whole, texts = (
        Path("out.jsonl").read_bytes(),
        [record["results"][0]["text"] for record in written_results()],
    )
    Path("out.jsonl").write_bytes(whole[: whole.index(b"\n") + 4 if lost == "all but 3" else -lost])
    write_prompts("a", "b", "a")
    assert generate(*MANY).exit_code == 0
    assert [record["results"][0]["text"] for record in written_results()] == [*texts, texts[0]]


def test_reformatting_the_input_repeats_no_work(generate):
    write_prompts({"id": 1, "prompt": "é"})
    generate(*MANY)
    Path("in.jsonl").write_text('\n{"note":0,"prompt":"é","id":1}', encoding="utf-8")
    assert "1 of 1 already done" in generate(*MANY).stderr
    assert len(written_results()) == 1


def test_results_of_another_setup_or_a_live_run_are_left_alone(generate):
    write_prompts("a")
    generate(*MANY)
    before = Path("out.jsonl").read_bytes()
    write_prompts("a", "b")
    assert "another grammar, model or options" in generate(*MANY, "--beams", "2").stderr
    with open_results(Path("out.jsonl"), written_results()[0]["run"]):
        assert "another run" in generate(*MANY).stderr
    Path("g.gbnf").write_text('root ::= "no"')
    assert "another grammar" in generate(*MANY).stderr
    assert Path("out.jsonl").read_bytes() == before


def test_results_may_be_written_in_any_order(tmp_path):
    lines = [PromptLine(1, '"a"'), PromptLine(2, '"b"'), PromptLine(3, '"c"')]
    with open_results(tmp_path / "out.jsonl", "run") as results:
        results.write(lines[2], {})
        results.write(lines[0], {})
    with open_results(tmp_path / "out.jsonl", "run") as results:
        assert results.unanswered(lines) == [lines[1]]


def test_a_file_of_the_released_version_resumes(generate):
    """That version wrote it with these flags, for the first two prompts."""
    released = Path(__file__).parents[2] / "data/released_results.jsonl"
    shutil.copy(released, "out.jsonl")
    write_prompts("é", {"messages": [{"role": "user", "content": "b"}], "id": 7}, "c")
    assert "2 of 3 already done" in generate(*MANY, "--beams", "2", "--system", "s").stderr
    assert Path("out.jsonl").read_bytes().startswith(released.read_bytes())
    assert [record["line"] for record in written_results()] == [1, 2, 3]


def test_a_file_whose_digest_an_upgrade_changed_can_be_forced_to_resume(generate):
    write_prompts("a")
    generate(*MANY)
    Path("out.jsonl").write_text(
        Path("out.jsonl").read_text().replace(written_results()[0]["run"], "earlier")
    )
    write_prompts("a", "b")
    assert "add --force-resume" in generate(*MANY).stderr
    assert "1 of 2 already done" in generate(*MANY, "--force-resume").stderr
    assert [record["line"] for record in written_results()] == [1, 2]
    Path("out.jsonl").write_text("notes\n")
    assert "is not a result" in generate(*MANY, "--force-resume").stderr
