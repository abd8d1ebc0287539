"""The neural networks behind `mlp(...)`: their weights, their Stan code and their training."""
