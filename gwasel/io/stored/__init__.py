"""What gwasel writes, and reads back: results, manifests, checkpoints and parts."""
