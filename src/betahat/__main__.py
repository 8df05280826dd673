import sys

from betahat.cli.main import script

sys.exit(script())
