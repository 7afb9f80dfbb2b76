import pytest

from drafts import Draft


@pytest.fixture
def draft(tmp_path):
    return Draft(tmp_path / "warehouse")
