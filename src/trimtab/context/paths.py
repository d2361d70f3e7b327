"""Paths as calls name them. The working folder is unknown, so they are compared by their ends."""


def file_name(path: str) -> str:
    return _plain(path).rpartition("/")[2]


def is_same_file(path: str, other: str) -> bool:
    """A path names the same file as any path that ends in it."""
    path, other = _plain(path), _plain(other)
    return other.endswith(path) or path.endswith(other)


def _plain(path: str) -> str:
    return "/" + path.strip().replace("\\", "/").removeprefix("./").lstrip("/")
