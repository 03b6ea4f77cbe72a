"""Which credentials a server gets. OpenAI's are sent only to where they are meant for."""

import os
from urllib.parse import urlsplit

from interp.errors import InterpError


def key_variable(url: str) -> str:
    """The name of the environment variable that holds this server's key.

    >>> key_variable("https://api.openai.com/v1"), key_variable("https://api.openai.com.example/v1")
    ('OPENAI_API_KEY', 'INTERP_API_KEY')
    """
    scheme, host, port = _origin(url)
    at_openai = (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")
    chosen = (scheme, host, port) == _origin(os.environ.get("OPENAI_BASE_URL", ""))
    return "OPENAI_API_KEY" if at_openai or chosen else "INTERP_API_KEY"


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InterpError(f"{variable} holds a character that no key has.")
    return key


def openai_headers() -> list[str]:
    """The headers that the `openai` client fills from the environment, for any server."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return ["OpenAI-Organization", "OpenAI-Project", *custom]


def _origin(url: str) -> tuple[str, str | None, int | None]:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return "", None, None
