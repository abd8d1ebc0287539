"""The neural networks behind `mlp(...)`: their weights, their linear expansion and their Stan code."""
