import itertools
import subprocess
import sys

import pytest

from foregraph import InputError
from foregraph.files import atomic_file, output_folder, recover


def write(out, files, command="a", then=None):
    with output_folder(out, {"foregraph": "0", "command": command}, seal=True) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)
        if then:
            raise then


def contents(out):
    return {path.name: path.read_text() for path in out.iterdir() if path.name != "run.json"}


def test_an_interrupted_run_leaves_the_earlier_result_whole(tmp_path):
    write(tmp_path, {"x.csv": "old", "y.csv": "old"})
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, {"x.csv": "new"}, then=KeyboardInterrupt)
    assert contents(tmp_path) == {"x.csv": "old", "y.csv": "old"}


def test_a_rerun_replaces_its_own_files_and_keeps_all_others(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, {"x.csv": "old", "y.csv": "old"})
    write(tmp_path, {"z.csv": "other"}, command="b")
    write(tmp_path, {"x.csv": "new"})
    assert contents(tmp_path) == {"notes.txt": "mine", "x.csv": "new", "z.csv": "other"}


@pytest.mark.parametrize("name", ["x.csv", "run.json"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not written by foregraph"):
        write(tmp_path, {"x.csv": "new"})
    assert (tmp_path / name).read_text() == "mine"


def test_a_result_that_the_user_has_edited_is_theirs(tmp_path):
    write(tmp_path, {"x.csv": "old", "y.csv": "old"})
    write(tmp_path, {"z.csv": "other"}, command="b")
    (tmp_path / "y.csv").write_text("annotated")
    with pytest.raises(InputError, match=r"y\.csv has been edited"):
        write(tmp_path, {"x.csv": "new"})
    assert contents(tmp_path) == {"x.csv": "old", "y.csv": "annotated", "z.csv": "other"}


# Dies without any clean-up, as under SIGKILL, just before its n-th change to the file system.
DYING_WRITER = """
import os, sys
from foregraph.files import atomic_file, output_folder, recover

left = int(sys.argv[2])

def die_in_turn(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and (left := left - 1) < 0:
        os._exit(9)

with output_folder(sys.argv[1], {"foregraph": "0", "command": "a"}, seal=True) as folder:
    for name in ("x.csv", "y.csv"):
        (folder / name).write_text("new")
    sys.addaudithook(die_in_turn)
"""


def test_a_process_killed_at_any_moment_leaves_one_run_or_the_other(tmp_path):
    old, new = dict.fromkeys(["w.csv", "x.csv", "y.csv"], "old"), {"x.csv": "new", "y.csv": "new"}
    found = []
    for changes in itertools.count():
        write(out := tmp_path / str(changes), old)
        if not subprocess.call([sys.executable, "-c", DYING_WRITER, out, str(changes)]):
            break
        assert len({path.read_text() for path in out.glob("*.csv")}) <= 1
        recover(out)
        found.append({path.name: path.read_text() for path in out.glob("*.csv")})
        assert found[-1] in (old, new)
        assert not list(out.glob(".*/new"))
        write(out, old)
    assert (found[0], found[-1]) == (old, new)


def test_a_write_in_progress_is_not_taken_for_an_abandoned_one(tmp_path):
    with atomic_file(tmp_path / "model") as scratch:
        scratch.write_text("whole")
        recover(tmp_path)
    assert contents(tmp_path) == {"model": "whole"}
