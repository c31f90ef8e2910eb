"""/v2: the Open Inference Protocol (KServe V2). Its two health routes are in `app.server.health`."""
