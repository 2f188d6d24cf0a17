"""One module or folder for each asset: its declaration, its table and its worker. `catalog` lists them."""
