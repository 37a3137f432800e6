"""`"CnnPolicy"` beside SB3's PPO on Pong and on two small grids, and what workers gain."""

import time
from collections.abc import Iterator

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from pgagents import ActorCritic

from ..clock import Clock
from ..isolation import in_own_process, on_all_cores
from ..picture_envs import Busy, breakout, door_key, pong
from ..referee import FIRST_EPISODE_SEED, next_check, play
from ..selection import Entry, Selection

SEEDS, N_ENVS = 3, 8
# The Zoo's values, which it gives for Atari and for MiniGrid. MinAtar gets those for Atari.
ZOO_ATARI = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4}
ZOO_ATARI |= {"clip_range": 0.1, "ent_coef": 0.01}
ZOO_MINIGRID = {"n_steps": 128, "n_epochs": 10, "batch_size": 64, "learning_rate": 2.5e-4}
GRIDS = {"MinAtar-Breakout": (breakout, ZOO_ATARI), "DoorKey-6x6": (door_key, ZOO_MINIGRID)}
PEER_SECONDS, GRID_EPISODES = 300, 50
RATE_STEPS, PONG_SECONDS, PONG_EPISODES, PONG_GOAL = 5120, 3600, 10, 15
WORKER_STEPS = 4000


class GridFeatures(BaseFeaturesExtractor):
    """MinAtar's usual network, as SB3's own needs sides of 36 or more."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 128)
        height, width, channels = space.shape
        convolution = nn.Conv2d(channels, 16, 3)
        linear = nn.Linear(16 * (height - 2) * (width - 2), 128)
        self.layers = nn.Sequential(convolution, nn.ReLU(), nn.Flatten(), linear, nn.ReLU())

    def forward(self, grids):
        return self.layers(grids.permute(0, 3, 1, 2))


def entries(selection: Selection) -> Iterator[Entry]:
    both = ("sb3-ppo", "actor-critic")
    pairs = [("actor-critic", "workers")]
    if not selection.short:
        pairs += [(agent, task) for task in ("Pong-rate", *GRIDS) for agent in both]
        pairs += [("actor-critic", "Pong-score")]
    for pair in pairs:
        yield from (Entry(*pair, seed) for seed in selection.seeds_or(SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    runs = {"workers": workers, "Pong-rate": pong_rate, "Pong-score": pong_score}
    if entry.task in runs:
        return in_own_process(runs[entry.task], entry)
    return in_own_process(peer_on_grid if entry.contender == "sb3-ppo" else ours_on_grid, entry)


def score(make, predict, episodes: int) -> float:
    """With drawn actions, as both sides' most likely ones get stuck in a grid until late."""

    def act(seen, **_):
        return predict(seen, deterministic=False)

    return float(play(act, [make() for _ in range(episodes)], FIRST_EPISODE_SEED).mean())


def pong_rate(entry: Entry) -> dict:
    """After the first steps, in which pgagents' batches are smaller."""
    if entry.contender == "sb3-ppo":
        env = make_vec_env(pong, N_ENVS)
        agent = PPO("CnnPolicy", env, seed=entry.seed, device="cpu", **ZOO_ATARI)
    else:
        agent = ActorCritic("CnnPolicy", pong, n_envs=N_ENVS, seed=entry.seed)
    agent.learn(total_timesteps=1024 if entry.contender == "sb3-ppo" else 10_000)
    clock = Clock()
    agent.learn(total_timesteps=RATE_STEPS, reset_num_timesteps=False)
    return {"rate": RATE_STEPS / clock.cpu}


def pong_score(entry: Entry) -> dict:
    clock, agent = Clock(), ActorCritic("CnnPolicy", pong, n_envs=N_ENVS, seed=entry.seed)
    return _curve(agent, clock, pong, PONG_EPISODES, PONG_SECONDS, PONG_GOAL, first=100_000)


def peer_on_grid(entry: Entry) -> dict:
    (make, options), clock = GRIDS[entry.task], Clock()
    network = {"features_extractor_class": GridFeatures, "net_arch": [], "normalize_images": False}
    env = make_vec_env(make, N_ENVS)
    # As floats, or SB3 would take MiniGrid's codes for a picture and move its axes.
    env.observation_space = gym.spaces.Box(0, 255, env.observation_space.shape)
    agent = PPO("CnnPolicy", env, policy_kwargs=network, seed=entry.seed, device="cpu", **options)
    while clock.cpu < PEER_SECONDS:
        agent.learn(1, reset_num_timesteps=False)
    return {"steps": agent.num_timesteps, "score": score(make, agent.predict, GRID_EPISODES)}


def ours_on_grid(entry: Entry) -> dict:
    """For half of the peer's time."""
    make, clock = GRIDS[entry.task][0], Clock()
    agent = ActorCritic("CnnPolicy", make, n_envs=N_ENVS, seed=entry.seed)
    return _curve(agent, clock, make, GRID_EPISODES, PEER_SECONDS / 2, first=20_000)


def _curve(agent, clock, make, episodes, seconds, goal=float("inf"), *, first) -> dict:
    """Rows of CPU seconds, steps and the score."""
    rows = []
    while clock.cpu < seconds and not (rows and rows[-1][2] >= goal):
        due = next_check(max(first, agent.num_timesteps))
        agent.learn(total_timesteps=due - agent.num_timesteps)
        cpu = clock.cpu
        with clock.stopped():
            rows.append([cpu, agent.num_timesteps, score(make, agent.predict, episodes)])
    return {"curve": rows, "steps": rows[-1][1], "score": rows[-1][2]}


def workers(entry: Entry) -> dict:
    on_all_cores()
    seconds = []
    for n_workers in (1, 2):
        start = time.perf_counter()
        agent = ActorCritic("MlpPolicy", Busy, n_envs=N_ENVS, n_workers=n_workers, seed=entry.seed)
        made = time.perf_counter()
        agent.learn(total_timesteps=WORKER_STEPS)
        seconds.append(time.perf_counter() - made)
        agent.close()
    return {"speedup": seconds[0] / seconds[1], "start": made - start}
