"""Small tasks of the kind that users bring, each with a rule that is optimal or nearly so."""

from functools import cache
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Inventory(gym.Env):
    """Orders arrive two days later, and unmet demand waits. A unit short costs nine in stock."""

    DEMAND, SPREAD, SHORTAGE_COST, BEST_LEVEL, DAYS = 50.0, 15.0, 9.0, 185.0, 100

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(0.0, 500.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.day = (self.DEMAND,) * 3, 0
        return np.array(self.state, np.float32), {}

    def step(self, action):
        stock, arriving, on_the_way = self.state
        stock += arriving - max(0.0, self.np_random.normal(self.DEMAND, self.SPREAD))
        self.state, self.day = (stock, on_the_way, float(action[0])), self.day + 1
        cost = stock if stock > 0 else -self.SHORTAGE_COST * stock
        return np.array(self.state, np.float32), -cost, False, self.day == self.DAYS, {}

    @classmethod
    def rule(cls, observations):
        """Ordering up to a fixed level is optimal."""
        return np.maximum(0, cls.BEST_LEVEL - observations.sum(axis=1, keepdims=True))


class Patrol(gym.Env):
    """Guard one of three sites. The thief robs the one whose expected haul has lately been best."""

    NIGHTS, THIEF_RATE = 400, 0.05

    observation_space = spaces.Box(0.0, 5.0, (3,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.worths = self.np_random.uniform(1, 3, 3).astype(np.float32)
        self.guarded, self.night = np.full(3, 1 / 3), 0
        return self.worths, {}

    def step(self, action):
        target = (self.worths * (1 - self.guarded)).argmax()
        self.guarded *= 1 - self.THIEF_RATE
        self.guarded[action] += self.THIEF_RATE
        self.night += 1
        loss = 0.0 if target == action else float(self.worths[target])
        return self.worths, -loss, False, self.night == self.NIGHTS, {}


class Cranes(gym.Env):
    """Two motors steady two swinging, coupled loads in gusts: a linear-quadratic regulator."""

    STEPS, GUST, EFFORT_COST = 150, 0.05, 0.05
    # Positions, then velocities.
    DYNAMICS = np.array(
        [[1, 0, 0.1, 0], [0, 1, 0, 0.1], [-0.15, 0.05, 1, 0], [0.05, -0.25, 0, 0.98]]
    )
    MOTORS = np.array([[0, 0], [0, 0], [0.1, 0.03], [0, 0.08]])
    STATE_COSTS = np.array([1.0, 2.0, 0.1, 0.1])

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = spaces.Box(-10.0, 10.0, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(-1, 1, 4), 0
        return self.state, {}

    def step(self, action):
        cost = self.STATE_COSTS.dot(self.state**2) + self.EFFORT_COST * action.dot(action)
        gust = self.np_random.normal(0, self.GUST, 4)
        self.state = self.DYNAMICS.dot(self.state) + self.MOTORS.dot(action) + gust
        self.time += 1
        return self.state, -float(cost), False, self.time == self.STEPS, {}

    @classmethod
    @cache
    def gains(cls):
        """The fixed point of the Riccati equation."""
        a, b, values = cls.DYNAMICS, cls.MOTORS, np.zeros((4, 4))
        for _ in range(1000):
            effort = cls.EFFORT_COST * np.eye(2) + b.T @ values @ b
            gains = np.linalg.solve(effort, b.T @ values @ a)
            values = np.diag(cls.STATE_COSTS) + a.T @ values @ (a - b @ gains)
        return gains

    @classmethod
    def rule(cls, observations):
        return -observations @ cls.gains().T


class Seats(gym.Env):
    """Price 20 seats over 80 days. One customer comes a day, and late ones pay more."""

    SEATS, DAYS = 20, 80
    PRICES = np.arange(40.0, 281.0, 30.0)

    observation_space = spaces.Box(0.0, DAYS, (2,))
    action_space = spaces.Discrete(len(PRICES))

    @classmethod
    def chances(cls, days_left):
        """That the day's customer buys, at each price."""
        usual = 200 - 1.5 * days_left
        return 1 / (1 + np.exp((cls.PRICES - usual) / 25))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seats, self.days_left = self.SEATS, self.DAYS
        return np.array([self.seats, self.days_left], np.float32), {}

    def step(self, action):
        is_sold = self.np_random.random() < self.chances(self.days_left)[action]
        self.seats, self.days_left = self.seats - int(is_sold), self.days_left - 1
        observation = np.array([self.seats, self.days_left], np.float32)
        return observation, self.PRICES[action] * is_sold, not observation.all(), False, {}

    @classmethod
    @cache
    def best_prices(cls):
        """By seats and days left, from backward induction."""
        values, best = np.zeros(cls.SEATS + 1), np.zeros((cls.SEATS + 1, cls.DAYS + 1), int)
        for days_left in range(1, cls.DAYS + 1):
            gains = cls.chances(days_left) * (cls.PRICES - np.diff(values)[:, None])
            best[1:, days_left] = gains.argmax(axis=1)
            values[1:] += gains.max(axis=1)
        return best

    @classmethod
    def rule(cls, observations):
        return cls.best_prices()[tuple(observations.astype(int).T)]


class Queues(gym.Env):
    """One machine serves four kinds of job, which differ in waiting cost and in duration."""

    STEPS = 200
    ARRIVAL: ClassVar = np.array([0.15, 0.1, 0.08, 0.12])
    FINISHING: ClassVar = np.array([0.9, 0.5, 0.3, 0.7])
    COSTS: ClassVar = np.array([1.0, 4.0, 5.0, 0.5])

    observation_space = spaces.Box(0.0, np.inf, (4,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waiting, self.time = self.np_random.integers(0, 4, 4).astype(np.float32), 0
        return self.waiting.copy(), {}

    def step(self, action):
        draws = self.np_random.random(5)
        if self.waiting[action] and draws[4] < self.FINISHING[action]:
            self.waiting[action] -= 1
        self.waiting += draws[:4] < self.ARRIVAL
        self.time += 1
        cost = float(self.COSTS.dot(self.waiting))
        return self.waiting.copy(), -cost, False, self.time == self.STEPS, {}

    @classmethod
    def rule(cls, observations):
        """Serving the largest cost times finishing rate first (the cμ rule) is optimal."""
        return ((observations > 0) * cls.COSTS * cls.FINISHING).argmax(axis=1)
