"""The loop, its budget and progress, and evaluation."""
