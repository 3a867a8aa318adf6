"""From paths to labelled arrays with roles. Nothing here knows of the other side, or of metrics."""

from navier_eval.sources.model import Axis, Channel, Field, Source
from navier_eval.sources.opening import open_source

__all__ = ["Axis", "Channel", "Field", "Source", "open_source"]
