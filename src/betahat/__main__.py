import sys

from betahat.cli.main import main

sys.exit(main())
