import pytest

from agent_harness import Agent


@pytest.fixture
def launch():
    """Starts agents that have not been initialized."""
    started = []

    def start(*arguments, **options):
        started.append(Agent(*arguments, **options))
        return started[-1]

    yield start
    for agent in started:
        agent.stop()


@pytest.fixture
def agent(launch):
    agent = launch().init()
    yield agent
    assert agent.request("GET", "/health").status == 204
