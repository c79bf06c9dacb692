from serve_app.openapi.description import describe

TOKEN = "the-operators-token"
DESCRIPTION = describe()
OPERATIONS = [
    (method.upper(), path, operation)
    for path, methods in DESCRIPTION["paths"].items()
    for method, operation in methods.items()
]
