"""Views, plans and streams, and the backends that run them. Nothing here knows linear algebra."""
