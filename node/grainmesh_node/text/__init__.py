"""The keyword index: a view of the grains in RocksDB, held in tantivy."""
