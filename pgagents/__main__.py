"""`python -m pgagents`."""

import sys

from pgagents.cli import main

if __name__ == "__main__":
    sys.exit(main())
