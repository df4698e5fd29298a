import sys

from tfpatch.cli import main

sys.exit(main())
