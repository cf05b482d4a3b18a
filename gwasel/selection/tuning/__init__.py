"""The warm-up, and what it decides. All of it changes how fast chains mix, and none of it their target."""
