"""The check that a front end makes of the package whose internal forms it reads."""

from types import ModuleType


def require(package: ModuleType, title: str, version: str) -> None:
    """Refuses any other release of the package, which people know as `title`."""
    name, installed = package.__name__, package.__version__
    if installed != version:
        raise ImportError(
            f"pleach.{name} needs {title} {version}, and {installed} is installed; run `pip install {name}=={version}`"
        )
