"""The cases that need a real Ray. test_ray.py runs them in a network namespace."""

import ipaddress
import os
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import ray
import torch
from gymnasium.utils.env_checker import data_equivalence
from ray.cluster_utils import Cluster

from pgagents import PPO, ActorCritic, RayVectorEnv, Reinforce, RemoteEnvError, compare
from pgagents.cli import main
from pgagents.tools.ray_connection import private_nodes
from tests.tools.envs import Meeting, Mishap, OneLegalAction
from tests.tools.loopback import is_isolated

assert is_isolated(), "These cases run through test_ray.py only."


def listening_addresses():
    found = set()
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A":
                words = np.frombuffer(bytes.fromhex(row[1].split(":")[0]), ">u4")
                address = ipaddress.ip_address(words.astype("=u4").tobytes())
                found.add(getattr(address, "ipv4_mapped", None) or address)
    return found


def packets_without_a_route():
    """Here, each attempt to reach an outside address counts one."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


class Reporting(gym.Wrapper):
    def node(self):
        return ray.get_runtime_context().get_node_id()

    def setting(self, name):
        return os.environ.get(name)


def reporting_cartpole():
    return Reporting(gym.make("CartPole-v1"))


class TestOwnRay:
    def test_it_listens_on_loopback_alone_and_contacts_nothing(self):
        try:
            with closing(RayVectorEnv(reporting_cartpole, 1)) as env:
                ActorCritic("MlpPolicy", env).learn(3)
                assert env.call("setting", "RAY_USAGE_STATS_ENABLED") == ("0",)
                addresses = listening_addresses()
                assert addresses and all(address.is_loopback for address in addresses)
                assert packets_without_a_route() == 0
                commands = [path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")]
                assert not any(b"dashboard/dashboard.py" in command for command in commands)
        finally:
            ray.shutdown()


@pytest.fixture(scope="class")
def cluster():
    with private_nodes():
        nodes = Cluster()
        try:
            for name in ("head", "second"):
                nodes.add_node(
                    num_cpus=1,
                    resources={name: 4},
                    object_store_memory=100 * 2**20,
                    include_dashboard=False,
                )
            RayVectorEnv("CartPole-v1", 1, address=nodes.address).close()
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.mark.usefixtures("cluster")
class TestTwoNodes:
    def test_it_equals_gymnasiums_vector_env_and_uses_both_nodes(self):
        local = gym.vector.SyncVectorEnv([reporting_cartpole] * 4)
        with closing(RayVectorEnv(reporting_cartpole, 4)) as remote:
            assert len(set(remote.call("node"))) == 2
            assert data_equivalence(remote.reset(seed=3), local.reset(seed=3), exact=True)
            for step, actions in enumerate(np.random.default_rng(0).integers(2, size=(80, 4))):
                assert data_equivalence(remote.step(actions), local.step(actions), exact=True)
                if step == 40:
                    mask = np.array([True, False, False, True])
                    resets = [env.reset(options={"reset_mask": mask}) for env in (remote, local)]
                    assert data_equivalence(*resets, exact=True)
            remote.set_attr("gravity", [1, 2, 3, 4])
            assert remote.get_attr("gravity") == (1, 2, 3, 4)
            assert PPO("MlpPolicy", remote).reward_threshold == 475
        with pytest.raises(gym.error.ClosedEnvironmentError):
            remote.reset()

    def test_the_envs_step_at_the_same_time(self, tmp_path):
        with closing(RayVectorEnv(partial(Meeting, tmp_path, 2), 2, timeout=120)) as env:
            env.reset()
            assert env.step(np.zeros(2, int))[1].tolist() == [1, 1]

    def test_every_agent_trains_with_masks_structure_and_memory(self):
        with closing(RayVectorEnv(OneLegalAction, 2)) as env:
            for cls, batch in (
                (Reinforce, {"episodes_per_update": 2}),
                (ActorCritic, {"n_steps": 8}),
                (PPO, {"n_steps": 8}),
            ):
                agent = cls("MlpLstmPolicy", env, use_action_masks=True, **batch).learn(8)
                assert [episode.length for episode in agent.history] == [5] * 8
                assert agent.logger.name_to_value["train/n_updates"] >= 1

    def test_an_id_registered_in_this_process_alone(self):
        gym.register("OnlyHere-v0", lambda: gym.make("CartPole-v1").unwrapped, max_episode_steps=3)
        with closing(RayVectorEnv("OnlyHere-v0", 1)) as env:
            assert PPO("MlpPolicy", env).learn(2).history[-1].length == 3

    def test_a_dead_actor_is_named_and_the_agent_goes_on_from_a_file(self):
        with closing(
            RayVectorEnv(["CartPole-v1", partial(Mishap, partial(os._exit, 1), 50)])
        ) as env:
            agent = ActorCritic("MlpPolicy", env, n_steps=8, seed=0)
            with pytest.raises(RemoteEnvError, match="actor of env 1 has died"):
                agent.learn(total_timesteps=1000)
            path = agent.save("rescued")
        loaded = ActorCritic.load(path, "CartPole-v1")
        assert all(
            map(torch.equal, loaded.policy.parameters(), agent.policy.parameters(), strict=True)
        )
        assert loaded.learn(total_timesteps=50).num_timesteps == agent.num_timesteps + 50 > 140

    def test_an_envs_own_error_keeps_its_type(self):
        with pytest.raises(gym.error.NameNotFound):
            RayVectorEnv("Nowhere-v0", 1)

    def test_an_actor_that_cannot_start_times_out(self):
        with pytest.raises(RemoteEnvError, match=r"has not answered in 0\.5 s"):
            RayVectorEnv("CartPole-v1", 1, actor_options={"num_cpus": 9}, timeout=0.5)

    def test_compare_gives_the_local_results_and_outlives_a_crash(self, capsys):
        def crashing(policy, env, seed):
            if seed == 1:
                os._exit(1)
            return Reinforce(policy, env, seed=seed)

        options = {"seeds": 2, "total_timesteps": 2500, "n_eval_episodes": 2}
        with pytest.warns(UserWarning, match="'crashing' failed on seed 1"):
            remote = compare("CartPole-v1", {"ppo": PPO, "crashing": crashing}, ray=True, **options)
        local = compare("CartPole-v1", {"ppo": PPO}, workers=1, **options)
        assert [run.error is None for run in remote.runs] == [True, True, True, False]
        assert remote.table[0] == local.table[0]
        for ours, theirs in zip(local.runs, remote.runs, strict=False):
            assert [e[:3] for e in ours.history] == [e[:3] for e in theirs.history]

        assert main(["compare", "CartPole-v1", "ppo", "--seeds=1", "--episodes=2", "--ray"]) == 0
        assert "return (IQM)" in capsys.readouterr().out

    def test_a_lost_node_is_a_dead_actor(self, cluster):
        on_second = {"resources": {"second": 1}}
        with closing(RayVectorEnv("CartPole-v1", 1, actor_options=on_second)) as env:
            agent = Reinforce("MlpPolicy", env).learn(2)
            cluster.remove_node(next(iter(cluster.worker_nodes)))
            with pytest.raises(RemoteEnvError, match="has died"):
                agent.learn(10_000)
            assert Reinforce.load(agent.save("rescued")).num_episodes >= 2
