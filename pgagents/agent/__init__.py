"""`BaseAgent`, which wires a learner to an env."""
