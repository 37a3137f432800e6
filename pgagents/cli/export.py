"""`pgagents export`."""

from argparse import Namespace

from pgagents import export_onnx
from pgagents.cli.saved import load_agent, model_path


def run(args: Namespace) -> None:
    agent = load_agent(args.run, args.trusted)
    target = args.out or str(model_path(args.run)).removesuffix(".zip")
    print(f"Wrote {export_onnx(agent, target)}")
