import os

from serve_app.stored.folders import folder_at


def test_the_draft_of_a_killed_writer_is_never_listed_and_goes_in_time(tmp_path):
    for name in (".old.draft", ".new.draft", "kept"):
        (tmp_path / name).touch()
    for name in (".old.draft", "kept"):
        os.utime(tmp_path / name, (0, 0))
    assert folder_at(str(tmp_path)).names() == ["kept"]
    assert sorted(file.name for file in tmp_path.iterdir()) == [".new.draft", "kept"]
