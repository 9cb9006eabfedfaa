"""HOST:PORT."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError. An address pasted from a browser, with https://, is read too."""
        bare = text.strip().removeprefix("https://").removesuffix("/")
        try:
            url = urlsplit(f"//{bare}")
            host = (url.hostname or "").removesuffix(".").encode("idna").decode()
            address = cls(host, url.port or 0)
        except ValueError:
            address = cls("", 0)
        if not (address.port and (address.ip or _NAME.fullmatch(host))) or set(bare) & set("/@?#"):
            raise ValueError(f"{text!r} is not HOST:PORT, such as study.example.org:8443")
        return address

    @property
    def ip(self) -> IPv4Address | IPv6Address | None:
        try:
            return ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


AddressText = Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))]
