"""The ways in: REST, GraphQL, MCP and the explorer."""
