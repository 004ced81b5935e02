"""From pixels to an estimate. Only `networks` and `torch_engine` import torch."""
