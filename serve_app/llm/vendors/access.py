"""A model's address, key and options, from its config and the environment."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.errors import SetupError


def variable(*names: str) -> str | None:
    """The first of these that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def options_of(model: ModelConfig, *known: str) -> dict[str, str]:
    for name, value in model.options.items():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise SetupError(f"{model.id} has no option {name!r}; it takes {takes}")
        if not isinstance(value, str):
            raise SetupError(f"the option {name} of {model.id} must be text")
    return {name: str(value) for name, value in model.options.items()}


def web_address(text: str) -> URL:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(text)
    return url.with_path(url.raw_path.rstrip("/"), encoded=True, keep_query=True)


def below(url: URL, path: str) -> URL:
    """`path` is percent-encoded already. The query stays."""
    return url.with_path(url.raw_path.rstrip("/") + path, encoded=True, keep_query=True)


@dataclass(frozen=True)
class Access:
    """`usual` says that the config has not changed the address."""

    url: URL = field(repr=False)
    key: str | None = field(repr=False)
    usual: bool

    @property
    def bearer(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}


@dataclass(frozen=True)
class Home:
    """A vendor's usual address, and the keys that belong there and nowhere else."""

    url: str | None
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False
    read_url: Callable[[str], URL] = web_address

    def access(self, model: ModelConfig) -> Access:
        usual_url = variable(*self.url_variables) or self.url
        if not (address := model.base_url or usual_url):
            raise SetupError(f"{model.id} needs an address: set {self.url_variables[0]}")
        try:
            url = self.read_url(address)
        except ValueError:
            source = "base URL" if model.base_url else self.url_variables[0]
            message = f"the {source} of {model.id} must start with http:// or https:// and a host"
            raise SetupError(message) from None
        usual = address.rstrip("/") == (usual_url or "").rstrip("/")
        names = self.key_variables if usual else ()
        if model.api_key_variable:
            names = (model.api_key_variable,)
        key = variable(*names)
        at_vendor = not self.url or url == self.read_url(self.url)
        if not key and (model.api_key_variable or (self.needs_key and at_vendor)):
            remedy = names[0] if names else "its api_key_variable, since it has its own base_url"
            if names and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", remedy):  # it may be the key itself
                remedy = "its api_key_variable to the name of a variable that holds the key"
            raise SetupError(f"{model.id} needs an API key: set {remedy}")
        if key and not (key.isascii() and key.isprintable()):
            raise SetupError(f"the API key of {model.id} has a character that no key has")
        if key and (url.user or url.password):
            raise SetupError(f"{model.id} has both an API key and a login in its address")
        return Access(url, key, usual)


def first_in_use(model: ModelConfig, *homes: Home) -> Home:
    """For a vendor with several sets of variables, whose keys must not be mixed."""
    in_use = [home for home in homes if variable(*home.url_variables)]
    named = [home for home in in_use if variable(*home.url_variables) == model.base_url]
    return (named or in_use or homes)[0]
