"""Two Markov decision processes, with values and gradients from their Bellman equations."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from tests.maths.toy_envs import Step


class TinyMdp(gym.Env):
    """Starts in state 0. `moves[s, a]` are the chances of each next state, then of the end."""

    def __init__(self, moves: list, rewards: list, logits: list) -> None:
        self.moves, self.rewards = np.array(moves, float), np.array(rewards, float)
        self.logits = np.array(logits, float)
        """θ[s, a], the policy under test."""
        self.size = len(self.moves)
        self.observation_space, self.action_space = spaces.Discrete(self.size), spaces.Discrete(2)
        self.policy = torch.tensor(self.logits).softmax(dim=1).numpy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = 0
        return 0, {}

    def step(self, action):
        chances, reward = self.moves[self._state, action], self.rewards[self._state, action]
        outcome = int(chances.cumsum().searchsorted(self.np_random.random()))
        self._state = outcome % self.size
        return self._state, reward, outcome == self.size, False, {}

    def chance(self, steps: tuple[Step, ...]) -> float:
        """Of these steps, given their first state."""
        return np.prod(
            [
                self.policy[step.state, step.action]
                * self.moves[step.state, step.action, -1 if step.terminated else step.next_state]
                for step in steps
            ]
        )

    def _chain(self, logits):
        policy = torch.as_tensor(logits).softmax(dim=1)
        moves = torch.einsum("sa,sat->st", policy, torch.tensor(self.moves[..., :-1]))
        return moves, (policy * torch.tensor(self.rewards)).sum(dim=1)

    def _values(self, logits, gamma):
        moves, rewards = self._chain(logits)
        return torch.linalg.solve(torch.eye(self.size) - gamma * moves, rewards)

    def _stationary(self, logits):
        system = torch.eye(self.size) - self._chain(logits)[0].T + 1
        return torch.linalg.solve(system, torch.ones(self.size, dtype=torch.float64))

    def _slope(self, objective) -> np.ndarray:
        return torch.autograd.functional.jacobian(objective, torch.tensor(self.logits)).numpy()

    def values(self, gamma: float) -> np.ndarray:
        return self._values(self.logits, gamma).numpy()

    def stationary(self) -> np.ndarray:
        return self._stationary(self.logits).numpy()

    def differential_values(self) -> np.ndarray:
        """V = r − r̄ + PV, with a stationary mean of 0."""
        moves, rewards = (part.numpy() for part in self._chain(self.logits))
        shares = self.stationary()
        return np.linalg.solve(np.eye(self.size) - moves + shares, rewards - shares @ rewards)

    def action_values(self, values: np.ndarray, gamma: float) -> np.ndarray:
        return self.rewards + gamma * self.moves[..., :-1] @ values

    def start_value_gradient(self, gamma: float) -> np.ndarray:
        return self._slope(lambda logits: self._values(logits, gamma)[0])

    def average_reward_gradient(self) -> np.ndarray:
        return self._slope(lambda logits: self._stationary(logits) @ self._chain(logits)[1])


def episodic() -> TinyMdp:
    """Episodes of two or three steps, with chance in the moves."""
    return TinyMdp(
        moves=[
            [[0, 0.7, 0.3, 0], [0, 0.4, 0.6, 0]],
            [[0, 0, 1, 0], [0, 0, 0.5, 0.5]],
            [[0, 0, 0, 1], [0, 0, 0, 1]],
        ],
        rewards=[[3, 4], [2, 5], [6, 3]],
        logits=[[0.3, -0.1], [-0.2, 0.2], [0.0, 0.5]],
    )


def continuing() -> TinyMdp:
    """Never ends."""
    return TinyMdp(
        moves=[[[0.8, 0.2, 0], [0.3, 0.7, 0]], [[0.6, 0.4, 0], [0.25, 0.75, 0]]],
        rewards=[[1, 0], [5, 2]],
        logits=[[0.4, -0.2], [0.1, 0.3]],
    )
