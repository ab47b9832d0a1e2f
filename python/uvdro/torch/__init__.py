"""The robust risk as a PyTorch loss. ``import uvdro`` does not import this module."""

from uvdro._utils.optional import require as _require

_require("torch", extra="torch", purpose="uvdro.torch")

from uvdro.torch._exact import UVDROLoss  # noqa: E402
from uvdro.torch._streaming import StreamingUVDROLoss  # noqa: E402

__all__ = ["StreamingUVDROLoss", "UVDROLoss"]
