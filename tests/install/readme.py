"""The shell commands in the README."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
README = (CHECKOUT / "README.md").read_text()
SET_UP, SERVE, *CALLS = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
