"""Settings of the cab page."""

from ipaddress import ip_address
from pathlib import Path

from pydantic import Field, field_validator

from weedctl.config.section import Section


class Cab(Section):
    """The page for the operator's phone or tablet."""

    enabled: bool = True
    """Whether the daemon serves it."""
    address: str = "127.0.0.1"
    """The IP address to listen on. Any but loopback needs the secret. The Pi's hotspot is 10.42.0.1."""
    port: int = Field(8080, ge=0, le=65_535)
    """The port to listen on. 0 takes any that is free."""
    secret_file: Path = Path("/etc/weedctl/cab-secret")
    """Holds the secret that `weedctl install` makes."""
    tank_l: float = Field(100, ge=0.1, le=50_000)
    """What a full tank holds."""

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        try:
            return str(ip_address(address))
        except ValueError:
            raise ValueError("give an IP address with no port, such as 127.0.0.1 or 10.42.0.1") from None

    @property
    def on_loopback(self) -> bool:
        return ip_address(self.address).is_loopback
