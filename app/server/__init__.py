"""Process start-up, the HTTP application, its middleware, health checks and the OpenAPI document."""
