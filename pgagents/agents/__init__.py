"""The one training loop, its parts, and the algorithms that are composed from them."""
