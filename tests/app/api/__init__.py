import pytest

pytest.register_assert_rewrite("tests.app.api.helpers")
