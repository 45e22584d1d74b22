"""A web service for a table model: POST a row as a JSON object, or a list of them, and get the predictions.

MODEL=wine.margrave gunicorn --preload --workers 4 --bind 127.0.0.1:8000 --pythonpath examples serve:app
"""

import json
import os

import margrave

MOST_BYTES = 1_000_000

model = margrave.load(os.environ["MODEL"])
# A first prediction loads the compiled code. With --preload that happens once, before the workers are forked.
model.predict(dict.fromkeys(model.feature_names_in_))


def answer(request):
    """Return the status and the body of the reply."""
    if request["REQUEST_METHOD"] != "POST":
        return "405 Method Not Allowed", {"error": "Send the rows with POST."}
    if (size := int(request.get("CONTENT_LENGTH") or 0)) > MOST_BYTES:
        return "413 Content Too Large", {"error": f"Send at most {MOST_BYTES:,} bytes."}
    try:
        body = json.loads(request["wsgi.input"].read(size))
        rows = body if isinstance(body, list) else [body]
        # A table model takes a string for the path of a file, so a client must never be able to give it one.
        if not rows or not all(isinstance(row, dict) for row in rows):
            return "400 Bad Request", {"error": "Send a JSON object, or a list of them."}
        return "200 OK", {"predictions": model.predict(rows).tolist()}
    except ValueError as error:  # Margrave's InputError is one, and names the faulty column or cell.
        return "400 Bad Request", {"error": str(error)}


def app(request, start_response):
    status, body = answer(request)
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]
