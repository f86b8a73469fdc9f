"""Settings of the recording, and the details of a job."""

from typing import Literal

from pydantic import Field

from weedctl.config.section import Section

LONGEST_TEXT = 200


class Record(Section):
    """What the daemon keeps of each run, in `records` under its state folder."""

    pictures: Literal["none", "previews", "full"] = "previews"
    """`full` adds every raw frame, to try other vision settings at a desk. It needs a fast, large disk."""
    budget_mb: float = Field(8000, ge=10, le=100_000_000)
    """Past this the oldest pictures are removed, then the oldest replay inputs. The spray record never is."""
    keep_free_mb: float = Field(500, ge=0, le=1_000_000)
    """They are also removed to leave this much of the disk free."""


class Job(Section):
    """What the spray record says of a job, unless the operator gives something else on the cab page."""

    field: str | None = Field(None, max_length=LONGEST_TEXT)
    """The field's name."""
    field_area_ha: float | None = Field(None, gt=0, le=100_000)
    """The whole field's area."""
    operator: str | None = Field(None, max_length=LONGEST_TEXT)
    """Who drives."""
    crop: str | None = Field(None, max_length=LONGEST_TEXT)
    """The crop's name or EPPO code."""
    growth_stage: str | None = Field(None, max_length=LONGEST_TEXT)
    """The crop's stage, such as BBCH 14."""
    product: str | None = Field(None, max_length=LONGEST_TEXT)
    """The herbicide's name."""
    authorisation: str | None = Field(None, max_length=LONGEST_TEXT)
    """The product's authorisation number."""
    mix_pct: float | None = Field(None, ge=0, le=100)
    """The product's share of the liquid in the tank, by volume."""
    wind: str | None = Field(None, max_length=LONGEST_TEXT)
    """The wind, such as 2 m/s SW."""
