"""The language server, `skc-lsp`."""
