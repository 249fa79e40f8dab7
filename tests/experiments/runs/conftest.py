"""Runs of the toy trainer in the test's `tmp_path`, and of the two real trainers."""

import pytest

from tests.experiments.runs import toy_trainer as toy


class Crash(Exception):
    pass


@pytest.fixture
def steps_of(tmp_path):
    """Runs with some settings overridden, and returns the steps that were trained."""

    def run(**overrides):
        steps = []
        toy.run(toy.get_config(**overrides), tmp_path, before_step=steps.append)
        return steps

    return run


@pytest.fixture
def crash(tmp_path):
    """Runs with a checkpoint after every step, and fails just before the given step."""

    def run(last_step, **overrides):
        def before_step(step):
            if step == last_step:
                raise Crash

        with pytest.raises(Crash):
            config = toy.get_config(checkpoint_seconds=0, **overrides)
            toy.run(config, tmp_path, before_step=before_step)

    return run


@pytest.fixture(params=["shop", "prose"])
def job_and_run(request):
    """Each real trainer's job, and its uninterrupted run on this process's four devices."""
    job = request.getfixturevalue(f"{request.param}_job")
    return job, request.getfixturevalue(f"{request.param}_run")
