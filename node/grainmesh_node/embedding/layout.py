"""Where a model keeps its files, in a folder or on the hub."""

# In order of preference: int8 weights run three times as fast.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"

# Optional, as sentence-transformers writes them.
POOLING_CONFIG = "1_Pooling/config.json"
LENGTH_CONFIG = "sentence_bert_config.json"
