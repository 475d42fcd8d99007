"""Every rule against the real kernel, on torch's samples and on variations of them."""
