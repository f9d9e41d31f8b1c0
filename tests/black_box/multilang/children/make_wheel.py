"""Writes a wheel of the module `bundled` into a folder. Its EDITION is the second argument."""

import sys
from pathlib import Path
from zipfile import ZipFile

Path(sys.argv[1]).mkdir(exist_ok=True)
with ZipFile(Path(sys.argv[1], "bundled-1.0-py3-none-any.whl"), "w") as wheel:
    wheel.writestr("bundled.py", f"EDITION = {sys.argv[2]!r}")
    wheel.writestr("bundled-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: bundled\nVersion: 1.0\n")
    wheel.writestr("bundled-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("bundled-1.0.dist-info/RECORD", "")
