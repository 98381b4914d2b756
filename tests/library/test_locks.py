import subprocess

import pytest

from neuroslot.locks import LockHeld, sole_use


def test_a_child_keeps_the_lock_after_its_parent_has_let_go(tmp_path):
    """Otherwise a new stack could start beside the services of one whose shutdown failed."""
    path = tmp_path / "new" / "lock"
    with sole_use(path, 0, "") as descriptor:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[descriptor])
    with child, pytest.raises(LockHeld, match="taken"), sole_use(path, 0.1, "taken"):
        pass
    with sole_use(path, 0, "it was not freed"):
        pass
