"""The steps of a JSON pointer."""


def escape(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def unescape(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")
