"""The command: `python -m belief_lab.fit --config NAME_OR_PATH [--a.b VALUE ...]`."""

import argparse
import io
import sys
from collections.abc import Sequence

from belief_lab import execution
from belief_lab.errors import UserError, require
from belief_lab.runs.devices import collect_seldom
from belief_lab.settings.files import packaged
from belief_lab.settings.parse import as_yaml, settings_parser
from belief_lab.studies import load_config


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code: 2 for a user's mistake, 1 for a failed machine."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the data's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Error: {error}\nFinished work is kept; the same command resumes.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted; the same command resumes.", file=sys.stderr)
        return 130
    return 0


def _dispatch(arguments: Sequence[str] | None) -> None:
    parser = _parser()
    flags, overrides = parser.parse_known_args(arguments)
    if flags.help:
        print(parser.format_help())
        if flags.config:
            settings = settings_parser(type(load_config(flags.config)), described=True)
            print(settings.format_help().partition("\n")[2])
        return
    require(flags.config, f"Name a config with --config: a file, or {', '.join(packaged())}.")
    config = load_config(flags.config, overrides)
    if flags.print_config:
        print(as_yaml(config), end="")
    elif flags.dry_run:
        print("\n".join(execution.dry_run(config)))
    elif flags.prepare:
        execution.prepare(config)
    else:
        execution.execute(config)


def _parser() -> argparse.ArgumentParser:
    configs = "\n".join(
        f"  {name:<16}{path.read_text('utf-8').splitlines()[0].lstrip('# ')}"
        for name, path in packaged().items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m belief_lab.fit",
        usage="%(prog)s --config NAME_OR_PATH [--output_dir DIR] [--seed N] [--a.b VALUE ...]",
        description="Find the geometry a model uses for a hidden variable, and test it.",
        epilog=f"packaged configs:\n{configs}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("--config", metavar="NAME_OR_PATH", help="a YAML file or a packaged name")
    for flags, text in {
        ("--dry_run",): "check the config and data, estimate time, memory and disk, load no model",
        ("--prepare",): "fetch the models, SAE and data set, so that the run needs no network",
        ("--print_config",): "print the resolved config",
        ("-h", "--help"): "show this; with --config, list every setting too",
    }.items():
        parser.add_argument(*flags, action="store_true", help=text)
    return parser


if __name__ == "__main__":
    collect_seldom()
    sys.exit(main())
