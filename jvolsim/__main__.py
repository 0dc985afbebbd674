import sys

from jvolsim.cli import main

sys.exit(main())
