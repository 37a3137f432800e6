"""A trained policy as an ONNX file."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from pgagents import checks
from pgagents.algorithms import BaseAgent
from pgagents.optional import require
from pgagents.saving.atomic import replacing
from pgagents.tools.deployed_policy import DeployedPolicy

OPSET = 18


def export_onnx(agent: BaseAgent[Any], path: str | os.PathLike[str]) -> Path:
    """Write `predict(deterministic=True)` as one ONNX file, and return its path.

    The input `observation` is a batch of raw observations, and the output `action` a batch of
    actions for `env.step`. `Dict` and `Tuple` spaces have a tensor for each leaf, such as
    `observation.position`. An agent with `use_action_masks` also takes `action_masks`. A
    recurrent one takes `h`, `c` and `episode_start`, and gives `next_h` and `next_c`.
    `.onnx` is added to a name without it.
    """
    target = Path(checks.path("path", path)).expanduser()
    if target.suffix.lower() != ".onnx":
        target = target.with_name(target.name + ".onnx")
    if agent.options.policy_kwargs.get("features") and hasattr(agent.policy, "features"):
        raise ValueError("features=phi is a Python function, which ONNX cannot hold.")
    require("onnxscript", "onnx")
    module = DeployedPolicy(agent.policy, agent.options.use_action_masks)
    inputs, batch = module.example_inputs(), torch.export.Dim("batch")
    try:
        with _quiet_exporter(), torch.random.fork_rng(devices=[]):
            program = torch.onnx.export(
                module,
                (list(inputs.values()),),
                input_names=list(inputs),
                output_names=module.output_names(),
                dynamic_shapes=([{0: batch}] * len(inputs),),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ValueError(
            "torch cannot export this policy. Its forward() must keep to torch operations, and "
            f"not branch on their values. The cause: {cause}"
        ) from error
    assert program is not None
    with replacing(target) as file:
        file.write(_without_source_paths(program).SerializeToString())
    return target


def _without_source_paths(program: Any) -> Any:
    """torch notes a stack trace on every node, which would ship the author's file names."""
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It reports on its own internals, and on torchvision being absent."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        # A distribution's checks of its arguments would branch on their values.
        unchecked = patch.object(torch.distributions.Distribution, "_validate_args", False)
        with warnings.catch_warnings(), unchecked:
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
