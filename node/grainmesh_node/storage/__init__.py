"""What is on disk: the data folder, RocksDB, and the layout of keys and values in it."""
