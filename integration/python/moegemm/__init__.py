"""Quantized expert layers for mixture-of-experts models."""

from .binding import MoegemmError

__all__ = ["MoegemmError"]
