"""Tests that the maths is right."""
