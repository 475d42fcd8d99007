"""Why torch.export fails, and what to declare instead."""
