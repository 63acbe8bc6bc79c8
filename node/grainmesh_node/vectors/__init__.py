"""The vector index: a view of the vectors in RocksDB, held in Qdrant."""
