agentsandbox: []
