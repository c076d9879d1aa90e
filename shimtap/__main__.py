"""The `shimtap` command."""

import sys

from shimtap._location import PRIVATE_PACKAGES


def main() -> None:
    sys.path.insert(0, PRIVATE_PACKAGES)  # not PYTHONPATH, which the agent would inherit
    from proxy import cli

    cli.main()


if __name__ == "__main__":
    main()
