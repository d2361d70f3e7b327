import pytest

pytest.register_assert_rewrite("tests.e2e.frameworks.task", "tests.e2e.frameworks.gateway")
