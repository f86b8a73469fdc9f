"""The wheel's travel for each encoder edge, from a measured distance."""

from weedctl.config.sprayer import Wheel
from weedctl.errors import RunError

LEAST_EDGES = 1000


def fit_wheel(wheel: Wheel, counted_mm: float, distance_m: float) -> dict[str, float]:
    """`counted_mm` is what the odometer made of that distance."""
    edges = counted_mm / wheel.edge_mm
    if abs(edges) < LEAST_EDGES:
        raise RunError(
            f"the encoder gave only {abs(edges):.0f} edges. Check that the wheel is on the ground, and its wiring."
        )
    if edges < 0:
        raise RunError("the wheel counted backwards. Drive forward, or swap gpio.encoder_a_line and encoder_b_line.")
    return {"wheel.edge_mm": 1000 * distance_m / edges}
