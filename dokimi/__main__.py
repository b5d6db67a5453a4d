import sys

from dokimi.cli import main

sys.exit(main())
