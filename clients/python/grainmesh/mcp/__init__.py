"""The MCP server: the store as tools for a model, over stdio or streamable HTTP."""
