"""Fixed-size crops of NHWC feature maps."""
