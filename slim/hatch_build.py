"""Takes the package from the checkout above this folder, or from beside it in a source distribution."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SameSource(BuildHookInterface):
    def initialize(self, version, build_data):
        here = Path(self.root)
        root = here if (here / "gateway").is_dir() else here.parent
        for path in (root / "gateway").rglob("*"):
            if path.suffix in (".py", ".typed"):
                build_data["force_include"][str(path)] = path.relative_to(root).as_posix()
