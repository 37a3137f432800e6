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
PEER_SECONDS, GRID_EPISODES, FIRST_GRID_CHECK = 300, 50, 10_000
RATE_STEPS, PONG_SECONDS, PONG_EPISODES, PONG_GOAL = 10_240, 3600, 10, 15
PONG_SCREEN = 12  # a check takes half a minute, so none is made while training returns are below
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
    """Once pgagents' batches have their full size. `pong_score` has the rate of a whole run."""
    if entry.contender == "sb3-ppo":
        env = make_vec_env(pong, N_ENVS)
        agent = PPO("CnnPolicy", env, seed=entry.seed, device="cpu", **ZOO_ATARI)
    else:
        agent = ActorCritic("CnnPolicy", pong, n_envs=N_ENVS, seed=entry.seed)
    agent.learn(total_timesteps=1024 if entry.contender == "sb3-ppo" else 30_000)
    clock = Clock()
    agent.learn(total_timesteps=RATE_STEPS, reset_num_timesteps=False)
    return {"rate": RATE_STEPS / clock.cpu}


def pong_score(entry: Entry) -> dict:
    clock, agent = Clock(), ActorCritic("CnnPolicy", pong, n_envs=N_ENVS, seed=entry.seed)
    rows = []
    while clock.cpu < PONG_SECONDS and not (rows and rows[-1][2] >= PONG_GOAL):
        agent.learn(total_timesteps=next_check(agent.num_timesteps) - agent.num_timesteps)
        latest = [episode.reward for episode in agent.history[-PONG_EPISODES:]]
        if sum(latest) >= PONG_SCREEN * PONG_EPISODES or clock.cpu >= PONG_SECONDS:
            rows.append(_check(agent, clock, pong, PONG_EPISODES))
    return _summary(rows)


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
    """For a fifth of the peer's time, and up to the next check."""
    make, clock = GRIDS[entry.task][0], Clock()
    agent = ActorCritic("CnnPolicy", make, n_envs=N_ENVS, seed=entry.seed)
    rows = []
    while clock.cpu < PEER_SECONDS / 5:
        due = next_check(max(FIRST_GRID_CHECK, agent.num_timesteps))
        agent.learn(total_timesteps=due - agent.num_timesteps)
        rows.append(_check(agent, clock, make, GRID_EPISODES))
    return _summary(rows)


def _check(agent, clock: Clock, make, episodes: int) -> list[float]:
    cpu = clock.cpu
    with clock.stopped():
        return [cpu, agent.num_timesteps, score(make, agent.predict, episodes)]


def _summary(rows: list[list[float]]) -> dict:
    return {"curve": rows} | dict(zip(("cpu", "steps", "score"), rows[-1], strict=True))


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
