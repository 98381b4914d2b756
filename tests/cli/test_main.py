import errno
import os

import pytest

from neuroslot.files import write_atomically
from neuroslot_cli import main


def test_a_full_disk_is_named_with_the_file_and_the_remedy(tmp_path, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr(main, "app", lambda prog_name: write_atomically(tmp_path / "token", b"new"))
    with pytest.raises(SystemExit) as ending:
        main.main()
    assert ending.value.code == f"error: {tmp_path / 'token'}: No space left on device; free some space on its disk"
    assert list(tmp_path.iterdir()) == []
