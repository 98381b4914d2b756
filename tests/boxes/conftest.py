import pytest

from neuroslot_controller.boxes import claims, open_box


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """`open_box`, for boxes that are closed when the test ends."""
    monkeypatch.setattr(claims, "SHARED_FOLDER", tmp_path)
    boxes = []
    yield lambda spec: boxes.append(open_box(spec)) or boxes[-1]
    for box in boxes:
        box.close()
