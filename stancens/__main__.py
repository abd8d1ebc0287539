"""`python -m stancens`: report on the toolchain, or install it ahead of the first fit."""

import argparse
import platform
import sys

from .engine.toolchain import cache_folder, common_header, ensure_toolchain, find_toolchain
from .errors import EngineError
from .version import __version__


def report() -> None:
    """Print what a fit would use. Nothing is installed or compiled."""
    print(f"stancens {__version__} on Python {platform.python_version()}")
    print(f"Cache: {cache_folder()}")
    toolchain = find_toolchain(on_skip=print)
    if toolchain is None:
        print("CmdStan: none found. `python -m stancens install` installs one (210 MB to download).")
        return
    print(f"CmdStan: {toolchain.cmdstan.version} in {toolchain.cmdstan.home}")
    print(f"Compiler: {toolchain.recipe().compile[0]}")
    missing = "not built yet (`python -m stancens install` builds it)"
    print(f"Precompiled header: {'ready' if common_header(toolchain).is_ready() else missing}")


def install() -> None:
    """Install CmdStan unless there is one, and precompile the header that speeds up compiles."""
    header = common_header(ensure_toolchain(asked=True))
    if not header.is_ready():
        print("Precompiling Stan's headers. This takes about half a minute.", file=sys.stderr)
        try:
            header.build()
        except EngineError as error:
            print(f"Fits will work without them, but compile more slowly. {error}", file=sys.stderr)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(
        prog="python -m stancens", description="Report which CmdStan, compiler and cache stancens uses."
    )
    parser.add_argument("command", nargs="?", choices=["install"], help="first install whatever is missing")
    try:
        if parser.parse_args().command:
            install()
        report()
    except EngineError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
