"""The parts of `ray/` that can be tested without starting Ray."""

import pytest
from ray.exceptions import OutOfMemoryError

from factory.execution.ray import session
from factory.execution.ray.actor import explain_death
from tests.support import problems


@pytest.mark.parametrize(
    "error", [OutOfMemoryError("low"), RuntimeError("The process is killed by SIGKILL by OOM killer")]
)
def test_a_worker_that_is_killed_gets_its_likely_cause(error):
    assert explain_death(error, host="n1").startswith("killed on node n1, most likely for lack of memory")


def test_of_rays_colored_text_only_the_plain_last_line_is_kept():
    error = ValueError("\x1b[36mray::start()\x1b[39m\n\x1b[1mthe cause\x1b[0m")
    assert explain_death(error, host=None) == "ValueError: the cause"


def test_a_ray_that_cannot_be_confined_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER")
    assert "cannot be confined" in problems(session.loopback_only().__enter__)


def test_only_a_submitted_job_joins_a_cluster_unasked(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert session.address_of_job() is None
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert session.address_of_job() == "127.0.0.1:6379"
