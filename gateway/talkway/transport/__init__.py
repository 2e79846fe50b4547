"""How clients reach the hub: WebSocket, HTTP, and the adapters for stock clients."""
