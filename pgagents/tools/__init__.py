"""Plots, video, export and comparisons, built on the agents' public interface."""
