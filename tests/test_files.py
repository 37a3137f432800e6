"""Where `save` writes, what `load` refuses, and what neither may do."""

import errno
import io
import itertools
import json
import os
import signal
import sys
import threading
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from pgagents import PPO, ActorCritic, BaseAgent, BasePolicy, Episode, Reinforce
from pgagents.errors import CheckpointError
from pgagents.saving import archive
from tests.agents import ALGORITHMS, assert_same_run
from tests.toy_envs import Bandit, Countdown

make_ppo = ALGORITHMS["PPO"]


@pytest.fixture
def saved(tmp_path):
    return make_ppo("CartPole-v1").learn(1).save(tmp_path / "agent")


def rewrite(path, change):
    """Let `change` edit the file's members, a dict from names to bytes."""
    with zipfile.ZipFile(path) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as bundle:
        for name, data in members.items():
            bundle.writestr(name, data)


def rewrite_index(path, change):
    def change_index(members):
        index = json.loads(members[archive.INDEX])
        change(index)
        members[archive.INDEX] = json.dumps(index)

    rewrite(path, change_index)


def test_the_file_holds_the_whole_agent(make_variant, tmp_path):
    agent = make_variant("CartPole-v1", gamma=0.9).learn(4)
    path = agent.save(tmp_path / "agent")
    assert list(tmp_path.iterdir()) == [path]
    loaded = BaseAgent.load(path)
    assert type(loaded) is type(agent)
    assert (loaded.options, loaded.history) == (agent.options, agent.history)
    assert loaded.num_timesteps == agent.num_timesteps
    assert_same_run(loaded, agent)
    assert loaded.value(np.ones(4)) == agent.value(np.ones(4))


@pytest.mark.parametrize("as_type", [str, Path])
def test_each_name_gets_its_own_file(make_agent, as_type, tmp_path):
    (tmp_path / "folder").mkdir()
    names = [
        "run_0.1",
        "run_0.2",
        "folder",
        "new/deep/run",
        "mon modèle",
        "a.zip",
        "a.pt",
        "x" * 250,
    ]
    for seed, name in enumerate(names):
        path = make_agent(Countdown(), seed=seed).save(as_type(tmp_path / name))
        assert path == tmp_path / (name.removesuffix(".zip") + ".zip")
    for seed, name in enumerate(names):
        assert BaseAgent.load(as_type(tmp_path / name)).seed == seed


def test_a_file_object(make_agent, tmp_path):
    agent = make_agent(Bandit()).learn(4)
    with (tmp_path / "plain").open("wb") as file:
        assert agent.save(file) is None
        assert not file.closed
    with (tmp_path / "plain").open("rb") as file:
        assert_same_run(BaseAgent.load(file), agent)
    assert_same_run(BaseAgent.load(tmp_path / "plain"), agent)


def test_what_is_not_a_file_is_refused(tmp_path):
    agent = make_ppo(Countdown())
    with pytest.raises(ValueError, match="is a folder"):
        agent.save(f"{tmp_path}/")
    with pytest.raises(TypeError, match="binary mode"):
        agent.save(io.StringIO())
    with pytest.raises(FileNotFoundError, match=r"nothing\.zip"):
        PPO.load(tmp_path / "nothing")


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
def test_a_failed_save_leaves_the_earlier_file_whole(saved, failing, error, monkeypatch):
    def fail(*args, **kwargs):
        raise error

    earlier = saved.read_bytes()
    monkeypatch.setattr(failing, fail)
    with pytest.raises(type(error)):
        make_ppo(Countdown()).save(saved)
    assert saved.read_bytes() == earlier
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded torch")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("arrays_written", [1, 10])
def test_a_kill_during_save_leaves_the_earlier_file_whole(saved, arrays_written):
    earlier, later = saved.read_bytes(), make_ppo("CartPole-v1").learn(3)
    if not (child := os.fork()):
        write_array, count = np.lib.format.write_array, itertools.count(1)

        def write_and_die(member, *arguments, **options):
            write_array(member, *arguments, **options)
            if next(count) == arrays_written:
                member._fileobj.flush()
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            np.lib.format.write_array = write_and_die
            later.save(saved)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    (draft,) = set(saved.parent.iterdir()) - {saved}
    assert draft.read_bytes().count(b"\x93NUMPY") == arrays_written
    assert not zipfile.is_zipfile(draft)
    assert saved.read_bytes() == earlier
    assert_same_run(PPO.load(later.save(saved)), later)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_DEFLATED])
def test_a_compressed_file_is_refused_before_it_is_unpacked(method, monkeypatch):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as bundle:
        bundle.writestr(archive.INDEX, bytes(10**6))
        bundle.getinfo(archive.INDEX).file_size = 10
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(CheckpointError, match="is compressed"):
        PPO.load(file)


@pytest.mark.parametrize(
    ("size", "message"),
    [(2**30, r"declares 1,073,\d+,\d+ bytes"), (2**50, f"the limit is {archive.MAX_BYTES:,}")],
)
def test_a_file_that_declares_more_than_it_has(saved, size, message):
    with zipfile.ZipFile(saved, "a") as bundle:
        bundle.writestr("padding", b"")
        bundle.getinfo("padding").file_size = size
    with pytest.raises(CheckpointError, match=message):
        PPO.load(saved)


def test_a_checkpoint_converts_only_the_new_episodes():
    class Reward:
        def __float__(self):
            conversions.append(self)
            return 1.0

    agent, conversions = make_ppo(Countdown()), []
    for _ in range(5):
        agent.history += [Episode(Reward(), 3, 3, 0.0) for _ in range(10)]
        agent.save(io.BytesIO())
    assert len(conversions) == 50


def test_a_history_that_the_user_edited_is_saved_as_it_is(saved):
    agent = make_ppo(Countdown()).learn(5)
    for edit in (list.reverse, list.pop, lambda x: x.insert(2, x[0]), list.clear):
        agent.save(saved)
        edit(agent.history)
        assert PPO.load(agent.save(saved)).history == agent.history


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_file_that_is_empty_or_cut_short(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(CheckpointError, match="empty, cut short"):
        PPO.load(saved)


def test_a_file_with_a_flipped_bit(saved):
    with zipfile.ZipFile(saved) as bundle:
        array = bundle.read("arrays/0.npy")
    data = bytearray(saved.read_bytes())
    data[data.index(array) + len(array) - 1] ^= 1
    saved.write_bytes(data)
    with pytest.raises(CheckpointError, match="damaged"):
        PPO.load(saved)


def test_a_file_from_sb3(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    with torch.random.fork_rng():
        sb3.A2C("MlpPolicy", "CartPole-v1").save(tmp_path / "theirs")
    with pytest.raises(CheckpointError, match="Stable-Baselines3 model"):
        PPO.load(tmp_path / "theirs")


def test_a_file_from_torch(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "weights.pt")
    with pytest.raises(CheckpointError, match="not a saved pgagents agent"):
        PPO.load(tmp_path / "weights.pt")


def test_a_file_of_a_newer_format(saved):
    rewrite_index(saved, lambda index: index.update(format=99))
    with pytest.raises(CheckpointError, match=r"format 99.*upgrade"):
        PPO.load(saved)


@pytest.mark.parametrize("key", ["state", "arguments", "action_space", "class", "env"])
def test_a_file_with_a_part_missing(saved, key):
    rewrite_index(saved, lambda index: index["contents"].pop(key))
    with pytest.raises(CheckpointError, match=f"damaged or incomplete.*{key}"):
        PPO.load(saved)


def test_a_file_that_declares_a_huge_array(saved):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
    )
    rewrite(saved, lambda members: members.update({"arrays/0.npy": header.getvalue()}))
    with pytest.raises(CheckpointError, match=f"the limit is {archive.MAX_BYTES:,}"):
        PPO.load(saved)


def test_a_file_that_declares_a_huge_network(saved):
    rewrite_index(saved, lambda x: x["contents"]["policy_kwargs"].update(net_arch=[10**6] * 2))
    with pytest.raises(ValueError, match="the limit is"):
        PPO.load(saved)


def test_save_does_not_write_what_load_would_refuse(saved, monkeypatch):
    agent, earlier = PPO.load(saved), saved.read_bytes()
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(CheckpointError, match="the limit is 1,000"):
        agent.save(saved)
    assert saved.read_bytes() == earlier


class Telltale:
    """A schedule that makes a folder when it is unpickled."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, remaining):
        return 0.01

    def __reduce__(self):
        return type(self).announced, (self.folder,)

    @classmethod
    def announced(cls, folder):
        folder.mkdir()
        return cls(folder)


def test_a_pickle_is_opened_only_when_trusted(make_agent, tmp_path):
    sign = tmp_path / "unpickled"
    path = make_agent(Countdown(), learning_rate=Telltale(sign)).save(tmp_path / "agent")
    with pytest.raises(CheckpointError, match=r"learning_rate.*custom_objects.*trusted=True"):
        BaseAgent.load(path)
    with pytest.raises(TypeError, match="trusted"):
        BaseAgent.load(path, trusted="no")
    assert BaseAgent.load(path, custom_objects={"learning_rate": 0.5}).learning_rate == 0.5
    assert not sign.exists()
    assert BaseAgent.load(path, trusted=True).learning_rate(1) == 0.01
    assert sign.exists()


def test_a_pickle_inside_an_array_is_never_opened(saved):
    sign, array = saved.with_name("unpickled"), io.BytesIO()
    np.save(array, np.array([Telltale(sign)]))
    rewrite(saved, lambda members: members.update({"arrays/0.npy": array.getvalue()}))
    with pytest.raises(CheckpointError, match="damaged"):
        PPO.load(saved)
    assert not sign.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda contents: contents["env"].update(id="bystander:CartPole-v1"),
        lambda contents: contents["env"].update(kwargs={"env_id": "bystander:Thing-v0"}),
        lambda contents: contents.update({"class": ["bystander.Agent"]}),
        lambda contents: contents["arguments"].update(policy="bystander.Policy"),
        lambda contents: contents["arguments"].update(optimizer={"class": "bystander.Optimizer"}),
        lambda contents: contents["arguments"].update(
            policy={"module": "bystander.Net", "parts": 0}
        ),
    ],
    ids=["env id", "env argument", "agent", "policy", "optimizer", "module"],
)
def test_a_name_in_a_file_imports_nothing(saved, change, monkeypatch):
    saved.with_name("bystander.py").write_text("")
    monkeypatch.syspath_prepend(saved.parent)
    rewrite_index(saved, lambda index: change(index["contents"]))
    with pytest.raises(ValueError, match=r"bystander|Pass it: load\(path, env\)"):
        BaseAgent.load(saved).learn(1)
    assert "bystander" not in sys.modules


def test_a_file_cannot_choose_where_training_writes(saved):
    rewrite_index(saved, lambda x: x["contents"]["arguments"].update(tensorboard_log="logs"))
    with pytest.raises(CheckpointError, match="tensorboard_log"):
        PPO.load(saved)


def test_torchs_own_layers_and_optimizers_need_no_trust(make_agent, tmp_path):
    module = nn.Sequential(
        nn.Unflatten(1, (1, 4)),
        nn.Conv1d(1, 2, 3),
        nn.BatchNorm1d(2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(4, 2).requires_grad_(False),
        nn.Softmax(dim=1),
    )
    kwargs = {"activation_fn": nn.ELU, "net_arch": {"vf": (4,)}}
    agent = make_agent("CartPole-v1", module, optimizer=torch.optim.AdamW, policy_kwargs=kwargs)
    loaded = BaseAgent.load(agent.learn(3).save(tmp_path / "agent"))
    assert_same_run(loaded.learn(3), agent.learn(3))


class Doubling(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


class Direct(BasePolicy):
    def build_actor(self):
        return nn.Linear(self.n_features, self.n_outputs)


def phi(observation, action):
    return observation * action


OWN_OBJECTS = {
    "module": lambda: {"policy": Doubling(4, 2)},
    "subclass": lambda: {"policy": Direct},
    "functions": lambda: {
        "policy": "LinearPolicy",
        "policy_kwargs": {"features": phi},
        "learning_rate": lambda remaining: 0.01,
    },
}


@pytest.mark.parametrize("kind", OWN_OBJECTS)
def test_own_objects_are_passed_in_or_trusted(make_agent, kind, tmp_path):
    agent = make_agent("CartPole-v1", **OWN_OBJECTS[kind]()).learn(3)
    path = agent.save(tmp_path / "agent")
    missing = "learning_rate, features" if kind == "functions" else "policy"
    with pytest.raises(CheckpointError, match=f"own: {missing}\\."):
        BaseAgent.load(path)
    agent.learn(3)
    assert_same_run(BaseAgent.load(path, trusted=True).learn(3), agent)
    assert_same_run(BaseAgent.load(path, custom_objects=OWN_OBJECTS[kind]()).learn(3), agent)


def test_custom_objects_that_do_not_fit_are_refused(saved):
    with pytest.raises(TypeError, match="Did you mean 'gamma'"):
        PPO.load(saved, custom_objects={"gama": 0.5})
    with pytest.raises(CheckpointError, match="do not fit the policy"):
        PPO.load(saved, custom_objects={"net_arch": [3]})


def test_a_module_that_cannot_be_pickled_does_not_lose_the_run(make_agent, tmp_path):
    def build():
        module = nn.Linear(4, 2)
        module.lock = threading.Lock()
        return module

    agent = make_agent("CartPole-v1", build()).learn(3)
    with pytest.warns(UserWarning, match="policy cannot be pickled"):
        path = agent.save(tmp_path / "agent")
    with pytest.raises(CheckpointError, match=r"saved without policy.*custom_objects"):
        BaseAgent.load(path, trusted=True)
    loaded = BaseAgent.load(path, custom_objects={"policy": build()})
    assert_same_run(loaded.learn(3), agent.learn(3))


def test_loading_the_wrong_way_is_an_error(make_agent, tmp_path):
    agent = make_agent("CartPole-v1")
    path, name = agent.save(tmp_path / "agent"), type(agent).__name__
    with pytest.raises(TypeError, match=rf"agent = {name}\.load\(path\)"):
        agent.load(path)
    for other in {Reinforce, ActorCritic, PPO} - {type(agent)}:
        with pytest.raises(CheckpointError, match=rf"Use {name}\.load"):
            other.load(path)
    with pytest.raises(ValueError, match="observation space is"):
        BaseAgent.load(path, Countdown())


def test_a_subclass_of_an_agent_comes_back_as_itself(tmp_path):
    class Mine(Reinforce):
        pass

    path = Mine("LinearPolicy", Countdown()).save(tmp_path / "agent")
    assert {type(cls.load(path)) for cls in (BaseAgent, Reinforce, Mine)} == {Mine}


def test_a_registered_env_is_made_again_with_its_arguments(tmp_path):
    def make_env():
        return gym.make("FrozenLake-v1", max_episode_steps=7, desc=["SF", "FG"], is_slippery=False)

    loaded = PPO.load(make_ppo(make_env, n_envs=2).save(tmp_path / "agent"))
    assert [env.spec for env in loaded.env.envs] == [make_env().spec] * 2


@pytest.mark.parametrize(
    "make_env", [Countdown, lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)]
)
def test_any_other_env_must_be_passed_in(make_env, tmp_path):
    loaded = PPO.load(make_ppo(make_env).save(tmp_path / "agent"))
    assert loaded.env is None
    assert loaded.predict(loaded.observation_space.sample())[0] in (0, 1)
    with pytest.raises(ValueError, match=r"load\(path, env\)"):
        loaded.learn(1)
