"""Takes the package and its version from the checkout above this folder, or from a source distribution's own files."""

import tomllib
from email import message_from_bytes
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface


class SameVersion(MetadataHookInterface):
    def update(self, metadata):
        here = Path(self.root)
        if (here / "PKG-INFO").is_file():
            metadata["version"] = message_from_bytes((here / "PKG-INFO").read_bytes())["Version"]
        else:
            metadata["version"] = tomllib.loads((here.parent / "pyproject.toml").read_text())["project"]["version"]


class SameSource(BuildHookInterface):
    def initialize(self, version, build_data):
        here = Path(self.root)
        root = here if (here / "gateway").is_dir() else here.parent
        for path in (root / "gateway").rglob("*"):
            if path.suffix in (".py", ".typed"):
                build_data["force_include"][str(path)] = path.relative_to(root).as_posix()
