opensandbox: []
