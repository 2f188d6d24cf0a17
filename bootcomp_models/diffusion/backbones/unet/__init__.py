"""The UNet family: SDXL and SD 1.5."""
