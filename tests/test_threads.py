"""`learn` gives back the thread counts, and the agent, however it ends."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import torch
from threadpoolctl import ThreadpoolController

from pgagents import BaseAgent, threads
from tests.agents import ALGORITHMS
from tests.toy_envs import Countdown

make_ppo = ALGORITHMS["PPO"]
BLAS = ThreadpoolController().select(user_api="blas")


def counts():
    return {library.num_threads for library in BLAS.lib_controllers}, torch.get_num_threads()


def set_counts(count):
    """As an environment variable would: an open limit would shut out the other threads."""
    torch.set_num_threads(count)
    for library in BLAS.lib_controllers:
        library.set_num_threads(count)
    with BLAS.limit(limits=None):
        pass


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    set_counts(2)
    assert counts() == ({2}, 2), "threadpoolctl does not see NumPy's BLAS"
    yield
    set_counts(before)


def test_two_calls_that_overlap_in_threads():
    first, second = make_ppo(Countdown()), make_ppo(Countdown())
    second_is_inside, first_has_ended, futures = Event(), Event(), []

    def outlast_the_first(_):
        second_is_inside.set()
        assert first_has_ended.wait(60)

    with ThreadPoolExecutor(1) as pool:

        def start_the_second(_):
            futures.append(pool.submit(second.learn, 1, callback=outlast_the_first))
            assert second_is_inside.wait(60)

        first.learn(1, callback=start_the_second)
        first_has_ended.set()
        futures[0].result()
    assert counts() == ({2}, 2)


def test_each_thread_in_turn_gets_the_limit():
    def learn():
        make_ppo(Countdown()).learn(1, callback=lambda _: seen.append(counts()))

    seen = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(learn).result()
        learn()
        pool.submit(learn).result()
    assert (seen, counts()) == ([({1}, 1)] * 3, ({2}, 2))


def interrupt_at(line_count):
    """A trace function that raises at that line among those of `learn`'s own edges."""
    lines, files = itertools.count(), (BaseAgent.learn.__code__.co_filename, threads.__file__)

    def trace(frame, event, _):
        if event == "line" and next(lines) == line_count:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename in files else None

    return trace


def test_ctrl_c_at_any_line_around_the_loop():
    agent, kept = make_ppo(Countdown()).learn(1), []
    for line_count in itertools.count():
        tracer = sys.gettrace()
        sys.settrace(interrupt_at(line_count))
        try:
            agent.learn(0)
            break
        except KeyboardInterrupt as error:
            kept.append(error)  # with its frames, as a notebook does
        finally:
            sys.settrace(tracer)
        assert counts() == ({2}, 2)
        assert torch.is_grad_enabled()
        agent.learn(1)
    assert len(kept) > 20
