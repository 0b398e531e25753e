"""The arguments of every command. Each command's module loads only when it runs."""

import argparse
from importlib import import_module


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wauc", description="Classification when the cost of a mistake is a distribution."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="train on real data, and check against the oracle")
    demo.add_argument("--picture", default="cost_curves.png", help="where to save the cost curves")
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    import_module(f"wauc_fast.cli.{options.command}").run(options)
    return 0
