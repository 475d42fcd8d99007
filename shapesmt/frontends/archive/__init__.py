"""Reading the `.pt2` archives of `torch.export.save`, with no torch and no unpickling."""
